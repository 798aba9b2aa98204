// A site may resume the session of a Mosquitto bridge, or its own from before MQTT 5. A Mosquitto keeps a
// subscription's options when it is made again, so the site would hear its own messages unless each is ended
// and made anew.
#pragma once

#include "core/session/session_parts.hpp"

namespace freshgate::core {

// Once the table has the wanted subscriptions, and before they are sent.
void renew_inherited_subscriptions(SessionParts& session);

}  // namespace freshgate::core
