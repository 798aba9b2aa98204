// The API's answers as the page reads them, for the type check. docs/openapi.json describes them in full.
type Tone = "good" | "warn" | "bad" | "info" | "plain";
type Child = Node | string | null | false;
type Query = Record<string, string | null | undefined>;

interface Usage { messages: number; bytes: number }
interface Payload { size: number; encoding: "text" | "hex"; preview: string; cut: boolean }

interface Upstream {
  name: string;
  url: string;
  reachable: boolean | null;
  connections: number;
  last_error: string | null;
  data: { sent_bytes: number; received_bytes: number; month_bytes: number | null; measured_ms: number };
  check: { result: "pending" | "answered" | "closed" | "silent" | "failed"; detail: string | null } | null;
}

interface Status {
  version: string;
  uptime_ms: number;
  ready: boolean;
  alarms: { name: string; text: string }[];
  clock: { now_ms: number; synchronised: boolean; trusted: boolean };
  upstreams: Upstream[];
  devices: Record<"relaying" | "holding" | "cut_off" | "parked" | "catching_up", number>;
  messages: { delivered: { to_device: number; from_device: number }; dropped: number; observed: number };
  queued: Usage;
  spooled: Usage;
  store: { limit_bytes: number };
  policy: { file: string | null; etag: string; rules: number; observing: number };
}

interface Activity { step_ms: number; max_steps: number; delivered: number[]; dropped: number[]; observed: number[] }

interface Device {
  id: string;
  key: string;
  upstream: string;
  session: number;
  shares_id: boolean;
  user_name: string | null;
  state: "relaying" | "holding" | "cut_off" | "parked" | "gone";
  note: string | null;
  address: string | null;
  protocol: string;
  away_ms: number | null;
  catching_up_ms: number | null;
  stalled: boolean;
  full: boolean;
  stranded: boolean;
  queue: Usage;
  spool: Usage;
  unstored: { queue: number; spool: number };
}

interface DeviceDetails extends Device {
  certificate: { issuer: string; subject: string } | null;
  session_expiry_s: number;
  next_number: number;
  subscriptions: { filter: string; qos: number; pending: string | null }[];
}

interface Timed { topic: string; arrived_ms: number; age_ms: number; remaining_ms: number | null; payload: Payload }
interface StateValue extends Timed { upstream: string; retained_by: "device" | "broker" | null; sender: string | null }
interface QueuedMessage extends Timed { sequence: number; qos: number; rule: string | null; stage: string }

interface Drop {
  number: number;
  time_ms: number;
  device: string;
  device_key: string;
  upstream: string;
  direction: "to_device" | "from_device";
  topic: string;
  rule: string | null;
  reason: string;
  observed: boolean;
  age_ms: number | null;
  age_is_bound: boolean;
  id: string | null;
  detail: string | null;
}

interface Topic {
  filter: string;
  direction: "to_device" | "from_device";
  count: number;
  per_minute: number;
  idle_ms: number;
  retained: number;
  expiry: { count: number; least_s: number; most_s: number } | null;
  rule: string | null;
  kind: string | null;
  mode: "enforce" | "observe" | null;
  example: { topic: string; device: string; payload: Payload };
}

interface Guess { name: string; kind: "system" | "command" | "state"; topics: string[]; reasons: string[]; doubts: string[] }

interface Suggestion {
  policy: string;
  guesses: Guess[];
  left_alone: string[];
  would_stop: { topic: string; reason: string }[];
}

type Outcome = "queued" | "sent" | "delivered" | "refused" | "executed" | "rejected" | "unanswered" | "dropped";
interface CommandEvent { outcome: Outcome; time_ms: number }

interface Command {
  number: number;
  time_ms: number;
  topic: string;
  client_id: string | null;
  sender: string | null;
  device_key: string;
  upstream: string;
  qos: number;
  rule: string;
  id: string | null;
  payload: Payload | null;
  user_properties: [string, string][];
  outcome: Outcome;
  reason: string | null;
  detail: string | null;
  age_ms: number | null;
  age_is_bound: boolean;
  away: { from_ms: number; until_ms: number | null } | null;
  reply: { topic: string; payload: Payload | null } | null;
  events: CommandEvent[];
}

interface Gap { cause: "crash" | "overload"; from_ms: number; until_ms: number }
interface CommandPage { commands: Command[]; next: string | null; gaps: Gap[] }

interface Findings {
  error?: string;
  line?: number | null;
  failures?: string[];
  rules?: number;
  tests?: number;
  warnings?: string[];
  changed_on_disk?: boolean;
  field?: string;
  problem?: string;
}

interface Version { id: string; text: string; error?: string | null }
interface KeptVersion { id: string; time_ms: number; bytes: number }

interface Versions {
  in_force: string;
  in_file: string | null;
  file_error: string | null;
  read_only: string | null;
  changing: boolean;
  kept: KeptVersion[];
}

/** `inFile` is null unless the file has another text than the policy in force. */
interface Standing { versions: Versions; inForce: Version; inFile: Version | null }

interface Explanation {
  verdict: "deliver" | "drop";
  reason: string | null;
  would_drop: string | null;
  rule: string | null;
  kind: string | null;
  mode: "enforce" | "observe";
  now_ms: number;
  issued_at_ms: number | null;
  deadline_ms: number | null;
  enforced_deadline_ms: number | null;
  clear_retain: boolean;
  id: string | null;
  detail: string | null;
  notices: { topic: string; payload: string }[];
}

interface Column<T> { title: string; kind?: string; cell: (item: T) => Child | Child[] }

interface View {
  /** The link in the bar that it belongs to. */
  tab: string;
  /** Between refreshes, if they are too costly to come with every status. */
  pause_ms?: number;
  /** Called with the parameters in the address whenever they change. */
  enter?: (parameters: URLSearchParams) => void;
  refresh: (status: Status, signal: AbortSignal) => Promise<void>;
}
