// Keeps the properties that outlast one connection.
#include "core/session/client_profile.hpp"

namespace freshgate::core {

using codec::PropertyId;

ClientProfile::ClientProfile(const SessionRecord& record)
    : connect_properties(record.connect_properties),
      connack_properties(record.connack_properties),
      address(record.address),
      expiry_s(record.expiry_s),
      port(record.port),
      keep_alive_s(record.keep_alive_s),
      version(record.version),
      bridge(record.bridge),
      certificate_names_id(record.certificate_names_id),
      mailbox(record.mailbox) {}

void ClientProfile::write_to(SessionRecord& record) const {
  record.connect_properties = connect_properties;
  record.connack_properties = connack_properties;
  record.address = address;
  record.port = port;
  record.expiry_s = expiry_s;
  record.keep_alive_s = keep_alive_s;
  record.version = version;
  record.bridge = bridge;
  record.mailbox = mailbox;
  record.certificate_names_id = certificate_names_id;
}

void ClientProfile::accept(const Login& login, codec::Properties connack) {
  certificate_names_id = login.certificate_names_id;
  address = login.address;
  port = login.port;
  version = login.version;
  bridge = login.bridge;
  mailbox = login.mailbox;
  expiry_s = connack.number(PropertyId::session_expiry_interval).value_or(login.expiry_s);
  keep_alive_s = login.keep_alive_s;
  if (const auto imposed = connack.number(PropertyId::server_keep_alive); imposed && speaks_5()) {
    keep_alive_s = static_cast<std::uint16_t>(*imposed);
  }
  connect_properties.clear();
  codec::PropertyWriter(connect_properties)
      .copy(codec::Properties(login.properties), {PropertyId::authentication_data});
}

void ClientProfile::remember_limits(codec::Properties connack) {
  connack_properties.clear();
  codec::PropertyWriter(connack_properties)
      .copy(connack,
            {PropertyId::session_expiry_interval, PropertyId::assigned_client_identifier,
             PropertyId::authentication_method, PropertyId::authentication_data, PropertyId::reason_string,
             PropertyId::receive_maximum, PropertyId::topic_alias_maximum, PropertyId::server_keep_alive,
             PropertyId::response_information, PropertyId::user_property, PropertyId::server_reference});
}

}  // namespace freshgate::core
