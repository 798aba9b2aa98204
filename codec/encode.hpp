// Packets to bytes, appended to `out`. What a version lacks (properties, reason codes, options) is left out.
// A packet must not view `out` itself. A field longer than max_string_size is cut to fit.
#pragma once

#include <cstddef>
#include <string>

#include "codec/packets.hpp"

namespace freshgate::codec {

void encode(const Connect& packet, Version version, std::string& out);  // packet.version wins
void encode(const Connack& packet, Version version, std::string& out);
void encode(const Publish& packet, Version version, std::string& out);
void encode(const Ack& packet, Version version, std::string& out);
void encode(const Subscribe& packet, Version version, std::string& out);
void encode(const Suback& packet, Version version, std::string& out);
void encode(const Unsubscribe& packet, Version version, std::string& out);
void encode(const Unsuback& packet, Version version, std::string& out);
void encode(const Pingreq& packet, Version version, std::string& out);
void encode(const Pingresp& packet, Version version, std::string& out);
void encode(const Disconnect& packet, Version version, std::string& out);
void encode(const Auth& packet, Version version, std::string& out);
void encode(const Packet& packet, Version version, std::string& out);

// All that comes before the payload.
void encode_head(const Publish& packet, Version version, std::string& out);

// The size that encode() would append, to compare with a peer's Maximum Packet Size.
// No packet can be sent whose body is longer than max_remaining_length.
std::size_t encoded_size(const Publish& packet, Version version);

}  // namespace freshgate::codec
