#!/usr/bin/env bash
# Plays one story twice, straight to Mosquitto and then through freshgate, and shows what the device received.
#   --keep  leaves both running afterwards, with some traffic, until Ctrl-C
# With FRESHGATE set to a built program, nothing is installed or built.
set -euo pipefail
PATH=$PATH:/usr/sbin

if [[ -n $* && $* != --keep ]]; then
  echo "Usage: $0 [--keep]" >&2
  exit 2
fi
if [[ -z ${FRESHGATE:-} ]]; then
  root=$(cd "$(dirname "$0")/.." && pwd)
  "$root/scripts/install-packages.sh" build demo
  "$root/scripts/build.sh"
  FRESHGATE=$root/build/freshgate
fi

work=$(mktemp -d)
clean_up() {
  local running
  mapfile -t running < <(jobs -p)
  kill "${running[@]}" 2>/dev/null || true
  wait
  rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

fail() {
  echo "demo: $1" >&2
  tail -n 20 "$work"/*.log >&2
  exit 1
}

# wait_for WHAT COMMAND...
wait_for() {
  local deadline=$((SECONDS + 20))
  until "${@:2}"; do
    ((SECONDS < deadline)) || fail "gave up waiting for $1"
    sleep 0.05
  done
}

# sleep_until SECONDS: by the shell's own count, which is up to a second behind.
sleep_until() {
  while ((SECONDS <= $1)); do sleep 0.1; done
}

# --- The two servers ---

# The first of three unused ports, below those that the kernel hands out by itself.
free_ports() {
  local first
  while true; do
    first=$((20000 + RANDOM % 10000))
    if ! grep -qsE "$(printf ':(%04X|%04X|%04X) ' $first $((first + 1)) $((first + 2)))" /proc/net/tcp{,6}; then
      echo $first
      return
    fi
  done
}

broker_port=$(free_ports)
gateway_port=$((broker_port + 1))

cat >"$work/mosquitto.conf" <<END
listener $broker_port 127.0.0.1
allow_anonymous true
max_queued_messages 30
END

cat >"$work/freshgate.json" <<END
{
  "listeners": [{"url": "mqtt://127.0.0.1:$gateway_port"}],
  "upstreams": [{"name": "main", "urls": ["mqtt://127.0.0.1:$broker_port"]}],
  "state_dir": "state",
  "admin": {"listen": "127.0.0.1:$((broker_port + 2))"},
  "policy": "policy.json"
}
END

cat >"$work/policy.json" <<'END'
{
  "rules": [
    {"name": "gate", "topics": ["+/gate/+/cmd"], "kind": "command", "ttl": "5s"},
    {"name": "pump", "topics": ["+/pump/+/cmd"], "kind": "command", "ttl": "30s",
     "timestamp": {"field": "/issuedAt", "max_age": "30s"}},
    {"name": "door", "topics": ["+/door/cmd"], "kind": "command", "ttl": "5s", "id": {"field": "/id"},
     "reply": {"topics": ["+/door/ack"], "id": {"field": "/id"}, "rejected_when": {"field": "/error", "exists": true}}},
    {"name": "config", "topics": ["+/config/+"], "kind": "state"}
  ]
}
END

# has_started NAME PID WORD: whether the server has logged the word.
has_started() {
  kill -0 "$2" 2>/dev/null || fail "$1 did not start"
  grep -qsw "$3" "$work/$1.log"
}

start_broker() {
  mosquitto -c "$work/mosquitto.conf" >"$work/mosquitto.log" 2>&1 &
  wait_for Mosquitto has_started mosquitto $! running
}

start_gateway() {
  : >"$work/freshgate.log"
  "$FRESHGATE" run --config "$work/freshgate.json" >>"$work/freshgate.log" 2>&1 &
  gateway_pid=$!
  wait_for freshgate has_started freshgate "$gateway_pid" ready
}

# --- The actors. The device connects to $port; $way is the first level of every topic. ---

# send TOPIC OPTION...: the back office, which always talks to the broker.
send() {
  mosquitto_pub -h 127.0.0.1 -p "$broker_port" -V 5 -q 1 -t "$way/$1" "${@:2}"
}

device_sends() {
  mosquitto_pub -h 127.0.0.1 -p "$port" -V 5 -q 1 -t "$way/$1" "${@:2}"
}

# go_offline DEVICE TOPIC OPTION...: subscribes with a persistent session, and leaves.
go_offline() {
  mosquitto_sub -h 127.0.0.1 -p "$port" -V 5 -q 1 -c -i "$way-$1" -t "$way/$2" -E "${@:3}"
}

# listen DEVICE TOPIC OPTION...: connects, and takes all that waits for it.
listen() {
  listener=$1
  : >"$work/$way-$listener"
  mosquitto_sub -h 127.0.0.1 -p "$port" -V 5 -q 1 -i "$way-$listener" -t "$way/$2" -t "$way/mark/$listener" \
    -F '%p|%r|%E' "${@:3}" >>"$work/$way-$listener" &
  listener_pid=$!
  catch_up
}

# A mark that has arrived shows that nothing sent before it is still on its way.
marks=0
mark_arrived() {
  grep -q "^$1|" "$work/$way-$listener" || { send "mark/$listener" -m "$1" && false; }
}

catch_up() {
  wait_for "the device '$way-$listener'" mark_arrived "mark-$((++marks))"
}

hang_up() {
  catch_up
  kill "$listener_pid"
  wait "$listener_pid" || true
}

receive() {
  listen "$@"
  hang_up
}

# --- The story ---

# The order differs from the table's, so that the shorter scenes fill the waits of the longer ones.
play() {
  way=$1 port=$2
  local device started gate_started

  for device in late early; do
    go_offline $device-5 robot/$device
    go_offline $device-311 robot/$device -V 311
    send robot/$device -m open -D publish message-expiry-interval 10
    send robot/$device -m report-status -D publish message-expiry-interval 300
  done
  started=$SECONDS
  receive early-5 robot/early -c
  receive early-311 robot/early -c -V 311

  go_offline ttl gate/1/cmd
  send gate/1/cmd -m open
  send config/2 -m speed=3 -r -D publish message-expiry-interval 3
  gate_started=$SECONDS

  listen timestamp pump/1/cmd
  send pump/1/cmd -m "$(pump_command start '2 hours ago')" -D publish message-expiry-interval 300
  send pump/1/cmd -m "$(pump_command stop now)"
  hang_up

  play_retained_commands
  play_retained_state

  sleep_until $((gate_started + 6))
  send gate/1/cmd -m close
  receive ttl gate/1/cmd -c
  receive state-expired config/2

  play_long_queue

  sleep_until $((started + 19))
  receive late-5 robot/late -c
  receive late-311 robot/late -c -V 311
}

pump_command() {
  printf '{"action":"%s","issuedAt":"%s"}' "$1" "$(date -u -d "$2" +%FT%TZ)"
}

play_retained_commands() {
  send gate/2/cmd -m open -r
  listen replay gate/2/cmd
  send gate/2/cmd -m close
  hang_up

  port=$broker_port listen flag gate/3/cmd --retain-as-published
  device_sends gate/3/cmd -m open -r
  hang_up

  device_sends gate/2/cmd -n -r
  port=$broker_port receive cleared gate/2/cmd
}

play_retained_state() {
  send config/1 -m speed=1 -r
  receive state-first config/1
  send config/1 -m speed=2 -r
  receive state-replaced config/1
  send config/1 -n -r
  receive state-cleared config/1
}

play_long_queue() {
  go_offline queue jobs
  seq 100 | send jobs -l
  if [[ $way == freshgate ]]; then
    sleep 1
    kill -KILL "$gateway_pid"
    wait "$gateway_pid" 2>/dev/null || true
    start_gateway
  fi
  receive queue jobs -c
}

# The door answers two commands, and leaves before the third. That one expires during the next scenes.
play_replies() {
  way=freshgate port=$gateway_port
  listen door door/cmd -c
  send door/cmd -m '{"id":1,"do":"open"}'
  send door/cmd -m '{"id":2,"do":"lock"}'
  hang_up
  device_sends door/ack -c -i "$way-door" -m '{"id":1}'
  device_sends door/ack -c -i "$way-door" -m '{"id":2,"error":"it is open"}'
  send door/cmd -m '{"id":3,"do":"close"}'
}

# --- The table ---

# received WAY DEVICE: a line for each message. Numbers that count up from 1 share a line.
received() {
  awk -F '|' '
    /^mark-/ { next }
    !lines && $1 == counted + 1 { counted++; next }
    {
      if (sub(/^[{]"action":"/, "", $1)) sub(/".*/, "", $1)
      line[++lines] = $1 ($2 == 1 ? " (retained)" : "") ($3 != "" ? " (" $3 " s left)" : "")
    }
    END {
      if (counted) print "1 to " counted ", in order"
      for (i = 1; i <= lines; i++) print line[i]
      if (!counted && !lines) print "nothing"
    }' "$work/$1-$2"
}

columns() {
  printf '   %-40s %-29s %s\n' "$@"
}

# row TITLE DEVICE PROMISE: the promise is a pattern for the lines of freshgate's column, joined by ";".
row() {
  local title=$1 direct through line
  mapfile -t direct < <(received broker "$2")
  mapfile -t through < <(received freshgate "$2")
  if ! (IFS=';' && [[ ${through[*]} =~ ^$3$ ]]); then
    through+=("^ NOT AS PROMISED")
    broken=$((broken + 1))
  fi
  for ((line = 0; line < ${#direct[@]} || line < ${#through[@]}; line++)); do
    columns "$title" "${direct[line]:-}" "${through[line]:-}"
    title=
  done
}

show_table() {
  local left=' \([0-9]+ s left\)' retained=' \(retained\)'
  broken=0
  echo
  columns "What the device received" "straight from Mosquitto" "through freshgate"
  echo
  echo '1. The device is offline. "open" (expiry 10 s) and "report-status" (300 s) are sent.'
  row "back within 10 s" early-5 "open$left;report-status$left"
  row "back after 20 s" late-5 'report-status \(2([67][0-9]|8[01]) s left\)'
  row "an MQTT 3.1.1 device, within 10 s" early-311 'open;report-status'
  row "an MQTT 3.1.1 device, after 20 s" late-311 'report-status'
  echo
  echo '2. The broker queues 30 messages at most. 100 are sent; then freshgate gets SIGKILL and restarts.'
  row "back afterwards" queue '1 to 100, in order'
  echo
  echo '3. Commands that are stale, though their expiry does not say so.'
  row '"open" 6 s ago, "close" now; ttl 5 s' ttl "close$left"
  row '"start" dated 2 h ago, "stop" dated now' timestamp "stop$left"
  echo
  echo '4. Retained commands. The last two rows show what a subscriber at the broker received.'
  row '"open" was retained, "close" is live' replay "close$left"
  row 'the device sends "open", retained' flag "open$left"
  row "the device clears a retained command" cleared 'nothing'
  echo
  echo '5. Retained state, as a new subscriber finds it.'
  row "once set" state-first "speed=1$retained"
  row "once replaced" state-replaced "speed=2$retained"
  row "once cleared" state-cleared 'nothing'
  row "once expired" state-expired 'nothing'
  echo
}

show_stories() {
  local stories
  way=freshgate port=$gateway_port
  go_offline door door/cmd
  stories=$("$FRESHGATE" commands --config "$work/freshgate.json" --rule door)
  echo '6. What became of three commands to a door that answers: "freshgate commands --rule door".'
  echo
  echo "$stories"
  echo
  [[ $stories == *' executed '*' rejected '*' ttl_exceeded '* ]] || broken=$((broken + 1))
}

keep_running() {
  local round link
  link=$("$FRESHGATE" dashboard --config "$work/freshgate.json")
  way=live port=$gateway_port
  go_offline gate gate/1/cmd
  go_offline robot robot/1
  listen pump pump/1/cmd -t "$way/config/+"
  cat <<END
Both keep running until Ctrl-C. The device "live-pump" is connected; "live-gate" and "live-robot" are away.
  Mosquitto  mqtt://127.0.0.1:$broker_port
  freshgate  mqtt://127.0.0.1:$gateway_port, with its configuration, policy and log in $work
  Dashboard  $link
Try:
  mosquitto_sub -p $gateway_port -V 5 -q 1 -c -i live-robot -t live/robot/1 -F '%p, %E s left'
  $FRESHGATE commands --follow --config $work/freshgate.json
END
  for ((round = 0; ; round++)); do
    send pump/1/cmd -m "$(pump_command start now)"
    if ((round % 4 == 0)); then send gate/1/cmd -m open; fi
    if ((round % 7 == 0)); then send pump/1/cmd -m "$(pump_command stop '2 hours ago')"; fi
    if ((round % 10 == 0)); then
      send robot/1 -m report-status -D publish message-expiry-interval 60
      send config/1 -m "speed=$((round / 10 % 5))" -r
    fi
    sleep 1
  done
}

start_broker
start_gateway
play_replies
echo "Playing the story straight to Mosquitto (20 s)..."
play broker "$broker_port"
echo "Playing it again through freshgate (20 s)..."
play freshgate "$gateway_port"
show_table
show_stories
((broken == 0)) || fail "$broken of freshgate's rows are not what the story promises"
if [[ $* == --keep ]]; then keep_running; fi
