// The only file that includes Boost.URL, which is slow to compile.
#include "util/url.hpp"

#include <algorithm>

#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <boost/url/url.hpp>

namespace freshgate::util {

namespace urls = boost::urls;

std::optional<Target> parse_target(std::string_view text) {
  if (!urls::make_pct_string_view(text)) return std::nullopt;
  const std::string_view path = text.substr(0, text.find('?'));
  urls::url url("http://host");  // so that a path may begin with two slashes
  url.set_encoded_path(path).set_encoded_query(text.substr(std::min(path.size() + 1, text.size())));

  Target target{.segments = {url.segments().begin(), url.segments().end()}};
  if (target.segments.empty()) target.segments.emplace_back();
  urls::encoding_opts form;
  form.space_as_plus = true;
  for (const urls::param_pct_view parameter : url.encoded_params()) {
    if (!parameter.key.empty() || parameter.has_value)
      target.parameters.emplace_back(parameter.key.decode(form), parameter.value.decode(form));
  }
  return target;
}

std::string percent_encoded(std::string_view text) {
  return urls::encode(text, urls::unreserved_chars);
}

}  // namespace freshgate::util
