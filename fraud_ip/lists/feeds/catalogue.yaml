# The public feeds that a rules file can name with `feed:`.
#
#   selection       `column`, `end_column`, `score_column`, `min_score` or `where`, as for any list
#   refresh         the default time between downloads
#   least_refresh   the shortest that the rules may set. It is our own choice, unless a comment says
#                   that the publisher asks for it.
#   sections        Attackers are never under `allow`, and a service's own ranges never under `block`.
#
# A new feed also needs a sample in tests/lists/test_catalogue.py and its name in docs/lists.md.

spamhaus-drop: &spamhaus
  about: IPv4 networks that Spamhaus finds hijacked or run by criminals.
  url: https://www.spamhaus.org/drop/drop_v4.json
  refresh: 12h
  least_refresh: 1h # Spamhaus asks for it, and may ban a client that comes sooner.
  terms: Free of charge, and a product that uses it must credit Spamhaus.
  terms_url: https://www.spamhaus.org/blocklists/drop-fair-use-policy/
  sections: [block, tag]

spamhaus-drop-v6:
  <<: *spamhaus
  about: IPv6 networks that Spamhaus finds hijacked or run by criminals.
  url: https://www.spamhaus.org/drop/drop_v6.json

ipsum:
  about: Addresses on at least 3 of some 30 public lists, where `min_score` sets that number.
  url: https://raw.githubusercontent.com/stamparm/ipsum/master/ipsum.txt
  selection: {min_score: 3} # The publisher's own example for banning.
  refresh: 12h # It is rebuilt daily.
  least_refresh: 1h
  terms: In the public domain, under the Unlicense.
  terms_url: https://github.com/stamparm/ipsum/blob/master/LICENSE
  sections: [block, tag]

# FireHOL's copies on GitHub have stood still for months at a time, so these are its own site's.
firehol-level1: &firehol
  about: >-
    Spamhaus DROP, DShield, Feodo and unroutable IPv4 networks, which include private address space.
  url: https://iplists.firehol.org/files/firehol_level1.netset
  refresh: 6h
  least_refresh: 1h
  terms: The terms of each source apply, and DShield's rule out commercial use.
  terms_url: https://github.com/firehol/blocklist-ipsets
  sections: [block, tag]

firehol-level2:
  <<: *firehol
  about: >-
    Attackers of about the last 48 hours from blocklist.de, DShield and GreenSnow, some as whole
    networks.
  url: https://iplists.firehol.org/files/firehol_level2.netset
  refresh: 1h
  least_refresh: 30m

blocklist-de: &blocklist-de
  about: Addresses reported to blocklist.de in the last 48 hours for attacking any service.
  url: https://lists.blocklist.de/lists/all.txt
  refresh: 1h
  least_refresh: 30m # It is rebuilt this often.
  terms: Free to download and used at your own risk, with no licence that we know of.
  terms_url: https://www.blocklist.de/en/export.html
  sections: [block, tag]

blocklist-de-web:
  <<: *blocklist-de
  about: Addresses reported to blocklist.de in the last 48 hours for attacking web servers.
  url: https://lists.blocklist.de/lists/apache.txt

dshield:
  about: The 20 /24 networks that scanned the most targets in three days, research scanners too.
  url: https://feeds.dshield.org/block.txt
  refresh: 6h
  least_refresh: 1h # It is rebuilt this often.
  terms: CC BY-NC-SA 2.5, which asks for credit and rules out commercial use.
  terms_url: https://creativecommons.org/licenses/by-nc-sa/2.5/
  sections: [block, tag]

et-compromised:
  about: Hosts that Emerging Threats holds to be compromised.
  url: https://rules.emergingthreats.net/blockrules/compromised-ips.txt
  refresh: 12h
  least_refresh: 1h
  terms: Free to download, and reported to be under the GPL 2.0.
  terms_url: https://community.emergingthreats.net/t/licensing-is-the-compromised-ips-list-also-open/676
  sections: [block, tag]

cins-army:
  about: Addresses that score badly with the sensors of the CINS network.
  url: https://cinsscore.com/list/ci-badguys.txt
  refresh: 6h
  least_refresh: 1h
  terms: Offered free for any use, with no formal licence.
  terms_url: https://cinsscore.com/
  sections: [block, tag]

tor:
  about: Tor's exits in IPv4 and IPv6, which honest visitors use too, so prefer `tag` to `block`.
  # The bulk exit list has only IPv4. onionoo.py picks the exits from among these relays.
  url: https://onionoo.torproject.org/details?type=relay&running=true&fields=flags,or_addresses,exit_addresses,exit_policy_v6_summary
  refresh: 1h
  least_refresh: 30m
  terms: Published for programs to read, with no conditions that we know of.
  terms_url: https://metrics.torproject.org/onionoo.html
  sections: [block, tag]

googlebot: &google
  about: Googlebot and Google's other common crawlers.
  url: https://developers.google.com/static/crawling/ipranges/common-crawlers.json
  refresh: 12h
  least_refresh: 1h
  terms: &crawler Published for sites to verify the crawler, with no conditions that we know of.
  terms_url: https://developers.google.com/crawling/docs/crawlers-fetchers/verify-google-requests
  sections: [allow, tag]

google-special-crawlers:
  <<: *google
  about: Google's crawlers for single products, such as AdsBot.
  url: https://developers.google.com/static/crawling/ipranges/special-crawlers.json

bingbot:
  about: Microsoft's crawler for Bing.
  url: https://www.bing.com/toolbox/bingbot.json
  refresh: 12h
  least_refresh: 1h
  terms: *crawler
  terms_url: https://www.bing.com/webmasters/help/how-to-verify-bingbot-3905dc26
  sections: [allow, tag]

applebot:
  about: Apple's crawler.
  url: https://search.developer.apple.com/applebot.json
  refresh: 12h
  least_refresh: 1h
  terms: *crawler
  terms_url: https://support.apple.com/en-us/119829
  sections: [allow, tag]

cloudflare: &cloudflare
  about: The IPv4 and IPv6 networks of Cloudflare's proxies.
  url: https://api.cloudflare.com/client/v4/ips
  refresh: 1d
  least_refresh: 1h
  terms: &service Published for customers' firewalls, with no conditions that we know of.
  terms_url: https://www.cloudflare.com/ips/
  sections: [allow, tag]

cloudflare-v6:
  <<: *cloudflare
  about: The IPv6 networks of Cloudflare's proxies.
  url: https://www.cloudflare.com/ips-v6

fastly:
  about: The IPv4 and IPv6 networks of Fastly's proxies.
  url: https://api.fastly.com/public-ip-list
  refresh: 1d
  least_refresh: 1h
  terms: *service
  terms_url: https://www.fastly.com/documentation/reference/api/utils/public-ip-list/
  sections: [allow, tag]

cloudfront:
  about: The IPv4 and IPv6 networks of Amazon CloudFront's edge servers.
  url: https://ip-ranges.amazonaws.com/ip-ranges.json
  selection: {where: {service: [CLOUDFRONT, CLOUDFRONT_ORIGIN_FACING]}}
  refresh: 12h
  least_refresh: 1h
  terms: *service
  terms_url: https://docs.aws.amazon.com/AmazonCloudFront/latest/DeveloperGuide/LocationsOfEdgeServers.html
  sections: [allow, tag]

uptimerobot:
  about: The IPv4 and IPv6 addresses of UptimeRobot's monitors.
  url: https://cdn.uptimerobot.com/api/IPv4andIPv6.txt
  refresh: 1d
  least_refresh: 1h
  terms: *service
  terms_url: https://uptimerobot.com/help/locations/
  sections: [allow, tag]
