# The formats that `log.format` can name. `auto` tries them in this order, unless `auto: false`.
#
# Each of a preset's `formats` is one of these:
#
#   template   an nginx log_format, an Apache LogFormat or a W3C #Fields line, as in `log.format`.
#              $_ is any word, $_name one that is like a name, $_rest the rest of the line, and $_url
#              a path after its scheme and host.
#              `escapes: false` says that the server writes a visitor's quotes as they are.
#              `utc: true` says that its times are in UTC, though they name no zone.
#   keys       a key map, as in `log.format`. The keys of `json` serve after its own.
#              `quoted: true` says that text may have a second pair of quotes.
#   code       a reader in presets.py, for what no template can say.
#
# `forgeable` is a pattern for the clients that the server has taken from a visitor's header.
#
# Its `sample` is its test. All samples tell of the same request, and `has` names the columns, other
# than the client, that this one must fill:
#
#   203.0.113.7, as ann, asked shop.example for GET /a?b=1 HTTP/1.1 at 2024-03-05 10:00:00 UTC, from
#   http://r.example/ with the agent "ua 1", and got 5 bytes with the status 200.

ncsa:
  title: Common and combined, also with a virtual host or a forwarded header; lighttpd; Traefik's text
  formats:
    - code: ncsa
      sample: 'shop.example:443 203.0.113.7 - ann [05/Mar/2024:10:00:00 +0000] "GET /a?b=1 HTTP/1.1" 200 5 "http://r.example/" "ua 1"'
      has: event_time host user_name method path protocol status bytes_sent referrer user_agent
    - code: comma form
      sample: '203.0.113.7, -, ann, 05/Mar/2024:10:00:00, +0000, "GET, /a?b=1, HTTP/1.1", 200, 5'
      has: event_time user_name method path protocol status bytes_sent

peer-first:
  title: Those lines of `ncsa` that start with the peer
  auto: false
  formats:
    - code: peer first
      sample: '203.0.113.7 - ann [05/Mar/2024:10:00:00 +0000] "GET /a?b=1 HTTP/1.1" 200 5'
      has: event_time user_name method path protocol status bytes_sent

host-first:
  title: Those lines of `ncsa` that start with a virtual host, even one that is an address
  auto: false
  formats:
    - code: host first
      sample: 'shop.example 203.0.113.7 - ann [05/Mar/2024:10:00:00 +0000] "GET /a?b=1 HTTP/1.1" 200 5'
      has: event_time host user_name method path protocol status bytes_sent

common:
  title: Apache's `common`, and nothing else
  auto: false
  formats:
    - template: '%h %l %u %t "%r" %>s %b'
      sample: '203.0.113.7 - ann [05/Mar/2024:10:00:00 +0000] "GET /a?b=1 HTTP/1.1" 200 5'
      has: event_time user_name method path protocol status bytes_sent

combined:
  title: Apache's and nginx's `combined`, and nothing else
  auto: false
  formats:
    - template: '%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i"'
      sample: '203.0.113.7 - ann [05/Mar/2024:10:00:00 +0000] "GET /a?b=1 HTTP/1.1" 200 5 "http://r.example/" "ua 1"'
      has: event_time user_name method path protocol status bytes_sent referrer user_agent

vhost_combined:
  title: Apache's `vhost_combined`, and nothing else
  auto: false
  formats:
    - template: '%v:%p %h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i"'
      sample: 'shop.example:443 203.0.113.7 - - [05/Mar/2024:10:00:00 +0000] "GET /a?b=1 HTTP/1.1" 200 5 "http://r.example/" "ua 1"'
      has: event_time host method path protocol status bytes_sent referrer user_agent

haproxy:
  title: HAProxy's HTTP, TCP, default and connection error lines
  formats:
    - code: haproxy
      sample: '203.0.113.7:5000 [05/Mar/2024:10:00:00.000] www~ app/s1 0/0/1/2/3 200 5 - - ---- 1/1/0/0/0 0/0 "GET https://shop.example/a?b=1 HTTP/1.1"'
      has: event_time host method path protocol status bytes_sent

aws-elb:
  title: AWS Application, Classic and Network Load Balancer
  formats:
    - template: '$scheme $time_iso8601 $_name $remote_addr:$remote_port $_ $request_time $_ $_ $status $_ $request_length $bytes_sent "$request_method $_url $server_protocol" "$http_user_agent"'
      sample: 'h2 2024-03-05T10:00:00.000000Z app/shop/0a1b 203.0.113.7:5000 192.0.2.9:80 0.001 0.002 0.000 200 200 34 5 "GET https://shop.example:443/a?b=1 HTTP/1.1" "ua 1" - -'
      has: event_time host method path protocol status bytes_sent user_agent
    - template: '$time_iso8601 $_name $remote_addr:$remote_port $_ $request_time $_ $_ $status $_ $request_length $bytes_sent "$request_method $_url $server_protocol" "$http_user_agent"'
      sample: '2024-03-05T10:00:00.000000Z shop 203.0.113.7:5000 192.0.2.9:80 0.001 0.002 0.000 200 200 34 5 "GET http://shop.example:80/a?b=1 HTTP/1.1" "ua 1" - -'
      has: event_time host method path protocol status bytes_sent user_agent
    - template: 'tls $_ $time_iso8601 net/$_name $_name $remote_addr:$remote_port $_ $_ $_ $request_length $bytes_sent $_rest'
      utc: true
      sample: 'tls 2.0 2024-03-05T10:00:00 net/shop/0a1b 2c3d 203.0.113.7:5000 192.0.2.9:443 5 2 98 5 - - -'
      has: event_time bytes_sent

iis:
  title: IIS and Azure App Service, in their usual W3C field orders
  formats:
    - template: '#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status time-taken'
      sample: '2024-03-05 10:00:00 192.0.2.9 GET /a b=1 443 ann 203.0.113.7 ua+1 http://r.example/ 200 0 0 15'
      has: event_time user_name method path status referrer user_agent
    - template: '#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status time-taken X-Forwarded-For'
      sample: '2024-03-05 10:00:00 192.0.2.9 GET /a b=1 443 - 203.0.113.7 ua+1 - 200 0 0 15 198.51.100.9'
      has: event_time method path status user_agent
    - template: '#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status sc-bytes cs-bytes time-taken'
      sample: '2024-03-05 10:00:00 192.0.2.9 GET /a b=1 443 - 203.0.113.7 ua+1 - 200 0 0 5 90 15'
      has: event_time method path status bytes_sent user_agent
    - template: '#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) sc-status sc-substatus sc-win32-status time-taken'
      sample: '2024-03-05 10:00:00 192.0.2.9 GET /a b=1 443 - 203.0.113.7 ua+1 200 0 0 15'
      has: event_time method path status user_agent
    - template: '#Fields: date time s-sitename s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) sc-status sc-substatus sc-win32-status'
      sample: '2024-03-05 10:00:00 W3SVC1 192.0.2.9 GET /a b=1 80 - 203.0.113.7 ua+1 200 0 0'
      has: event_time method path status user_agent
    - template: '#Fields: date time s-sitename s-computername s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs-version cs(User-Agent) cs(Cookie) cs(Referer) cs-host sc-status sc-substatus sc-win32-status sc-bytes cs-bytes time-taken'
      sample: '2024-03-05 10:00:00 W3SVC1 WEB1 192.0.2.9 GET /a b=1 443 ann 203.0.113.7 HTTP/1.1 ua+1 k=v http://r.example/ shop.example 200 0 0 5 90 15'
      has: event_time host user_name method path protocol status bytes_sent referrer user_agent
    - template: '#Fields: date time s-sitename cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Cookie) cs(Referer) cs-host sc-status sc-substatus sc-win32-status sc-bytes cs-bytes time-taken'
      sample: '2024-03-05 10:00:00 SHOP GET /a b=1 443 - 203.0.113.7 ua+1 - - shop.example 200 0 0 5 90 15'
      has: event_time host method path status bytes_sent user_agent

cloudfront:
  title: Amazon CloudFront's standard log
  formats:
    - template: '#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes time-taken x-forwarded-for ssl-protocol ssl-cipher x-edge-response-result-type cs-protocol-version ...'
      sample: "2024-03-05\t10:00:00\tAAA1-C1\t5\t203.0.113.7\tGET\td1.cdn.example\t/a\t200\thttp://r.example/\tua%201\tb=1\t-\tHit\tid\tshop.example\thttps\t90\t0.01\t-\tTLSv1.3\tC\tHit\tHTTP/1.1\t-\t-\t5000"
      has: event_time host method path protocol status bytes_sent referrer user_agent
    - keys:
        client: c-ip
        forwarded: x-forwarded-for
        time: timestamp timestamp(ms)
        host: x-host-header cs(Host)
        method: cs-method
        path: cs-uri-stem
        query: cs-uri-query
        protocol: cs-protocol-version
        status: sc-status
        bytes_sent: sc-bytes
        referrer: cs(Referer)
        user_agent: cs(User-Agent)
      sample: '{"timestamp":"1709632800","c-ip":"203.0.113.7","cs-method":"GET","cs-uri-stem":"/a","cs-uri-query":"b=1","sc-status":"200","x-host-header":"shop.example"}'
      has: event_time host method path status

aws-s3:
  title: Amazon S3's server access log
  formats:
    - template: '$_ $_ [$time_local] $remote_addr $remote_user $_ $_ $_ "$request" $status $_ $body_bytes_sent $_ $_ $_ "$http_referer" "$http_user_agent" $_ $_ $_ $_ $_ $host $_rest'
      sample: '0a1b shop [05/Mar/2024:10:00:00 +0000] 203.0.113.7 ann 2C3D REST.GET.OBJECT a "GET /a?b=1 HTTP/1.1" 200 - 5 5 9 8 "http://r.example/" "ua 1" - aWQ= SigV4 C AuthHeader shop.example TLSv1.3 - -'
      has: event_time host user_name method path protocol status bytes_sent referrer user_agent

nginx-proxy-manager:
  title: Nginx Proxy Manager
  formats:
    - template: '[$time_local] $upstream_cache_status $upstream_status $status - $request_method $scheme $host "$request_uri" [Client $remote_addr] [Length $body_bytes_sent] [Gzip $gzip_ratio] [Sent-to $_] "$http_user_agent" "$http_referer"'
      sample: '[05/Mar/2024:11:00:00 +0100] - 502, 200 200 - GET https shop.example "/a?b=1" [Client 203.0.113.7] [Length 5] [Gzip -] [Sent-to 192.0.2.9] "ua 1" "http://r.example/"'
      has: event_time host method path status bytes_sent referrer user_agent
    - template: '[$time_local] $status - $request_method $scheme $host "$request_uri" [Client $remote_addr] [Length $body_bytes_sent] [Gzip $gzip_ratio] "$http_user_agent" "$http_referer"'
      sample: '[05/Mar/2024:10:00:00 +0000] 200 - GET http shop.example "/a?b=1" [Client 203.0.113.7] [Length 5] [Gzip 1.10] "ua 1" "-"'
      has: event_time host method path status bytes_sent user_agent

npmplus:
  title: NPMplus
  formats:
    - template: '[$time_local] $host $remote_addr $request_time "$request" $status $body_bytes_sent $bytes_sent $http_referer $http_user_agent'
      sample: '[05/Mar/2024:10:00:00 +0000] shop.example:443 203.0.113.7 0.004 "GET /a?b=1 HTTP/1.1" 200 5 310 http://r.example/ ua 1'
      has: event_time host method path protocol status bytes_sent referrer user_agent

apache-ssl-request:
  title: Apache's `ssl_request_log`
  formats:
    - template: '[$time_local] $remote_addr $ssl_protocol $ssl_cipher "$request" $body_bytes_sent'
      sample: '[05/Mar/2024:10:00:00 +0000] 203.0.113.7 TLSv1.3 TLS_AES_128_GCM_SHA256 "GET /a?b=1 HTTP/1.1" 5'
      has: event_time method path protocol bytes_sent

istio:
  title: Istio's text
  formats:
    - template: '[$time_iso8601] "$request_method $request_uri $server_protocol" $status $_ $_ $_ "$failure" $request_length $bytes_sent $_ $_ "$http_x_forwarded_for" "$http_user_agent" "$id" "$host" "$_" $_ $_ $_ $remote_addr $_ $_'
      # An address that Envoy took from X-Forwarded-For has the port 0.
      forgeable: &no-port '(?:[\d.]+|\[.*\]):0$'
      escapes: false
      sample: '[2024-03-05T10:00:00.000Z] "GET /a?b=1 HTTP/1.1" 200 - via_upstream - "-" 0 5 7 6 "198.51.100.9" "ua 1" "id" "shop.example" "192.0.2.9:80" outbound|80||shop 192.0.2.8:4000 192.0.2.8:80 203.0.113.7:5000 - default'
      has: event_time host method path protocol status bytes_sent user_agent

envoy:
  title: Envoy's default text, and Envoy's and Istio's JSON
  formats:
    - template: '[$time_iso8601] "$request_method $request_uri $server_protocol" $status $_ $request_length $bytes_sent $request_time $request_time "$http_x_forwarded_for" "$http_user_agent" "$id" "$host" "$_"'
      escapes: false
      sample: '[2024-03-05T10:00:00.000Z] "GET /a?b=1 HTTP/1.1" 200 - 0 5 7 6 "198.51.100.9,203.0.113.7" "ua 1" "id" "shop.example" "192.0.2.9:80"'
      has: event_time host method path protocol status bytes_sent user_agent
    - keys:
        client: downstream_direct_remote_address downstream_remote_address
        time: start_time
        host: authority :authority
        path: path x-envoy-origin-path
        status: response_code
        user_agent: user_agent user-agent
      forgeable: *no-port
      sample: '{"start_time":"2024-03-05T10:00:00.000Z","method":"GET","path":"/a?b=1","protocol":"HTTP/1.1","response_code":200,"bytes_sent":5,"authority":"shop.example","downstream_remote_address":"203.0.113.7:5000","user_agent":"ua 1"}'
      has: event_time host method path protocol status bytes_sent user_agent

litespeed:
  title: LiteSpeed and OpenLiteSpeed, with the line in quotes or after `["host"]`
  formats:
    - code: litespeed
      sample: '["shop.example"] 203.0.113.7 - - [05/Mar/2024:10:00:00 +0000] "GET /a?b=1 HTTP/1.1" 200 5'
      has: event_time host method path protocol status bytes_sent

caddy:
  title: Caddy's JSON and console forms
  formats:
    - keys:
        client: request.remote_ip request.remote_addr request.client_ip
        forwarded: request.headers.X-Forwarded-For
        time: ts
        host: request.host
        user_name: user_id
        method: request.method
        path: request.uri
        protocol: request.proto
        status: status
        bytes_sent: size
        referrer: request.headers.Referer
        user_agent: request.headers.User-Agent
      sample: '{"ts":1709632800.0,"request":{"remote_ip":"203.0.113.7","proto":"HTTP/1.1","method":"GET","host":"shop.example","uri":"/a?b=1","headers":{"User-Agent":["ua 1"],"Referer":["http://r.example/"]}},"user_id":"ann","size":5,"status":200}'
      has: event_time host user_name method path protocol status bytes_sent referrer user_agent
    - code: caddy console
      sample: "2024/03/05 10:00:00.000\tINFO\thttp.log.access\thandled request\t{\"request\": {\"remote_ip\": \"203.0.113.7\", \"method\": \"GET\", \"uri\": \"/a?b=1\"}, \"status\": 200}"
      has: event_time method path status

traefik:
  title: Traefik's JSON
  formats:
    - keys:
        client: ClientAddr ClientHost
        forwarded: request_X-Forwarded-For ClientHost
        time: StartUTC StartLocal
        host: RequestHost RequestAddr
        user_name: ClientUsername
        method: RequestMethod
        path: RequestPath
        protocol: RequestProtocol
        status: DownstreamStatus
        bytes_sent: DownstreamContentSize
        referrer: request_Referer
        user_agent: request_User-Agent
      sample: '{"ClientAddr":"203.0.113.7:5000","ClientUsername":"ann","DownstreamContentSize":5,"DownstreamStatus":200,"RequestHost":"shop.example","RequestMethod":"GET","RequestPath":"/a?b=1","RequestProtocol":"HTTP/1.1","StartUTC":"2024-03-05T10:00:00Z","time":"2024-03-05T10:00:09Z"}'
      has: event_time host user_name method path protocol status bytes_sent

kong:
  title: Kong's log plugins
  formats:
    - keys:
        when: started_at
        client: client_ip
        forwarded: request.headers.x-forwarded-for
        time: started_at
        host: request.headers.host
        user_name: consumer.username
        method: request.method
        path: request.uri
        status: response.status
        bytes_sent: response.size
        referrer: request.headers.referer
        user_agent: request.headers.user-agent
      sample: '{"client_ip":"203.0.113.7","started_at":1709632800000,"consumer":{"username":"ann"},"request":{"method":"GET","uri":"/a?b=1","size":90,"headers":{"host":"shop.example","user-agent":"ua 1"}},"response":{"status":200,"size":5}}'
      has: event_time host user_name method path status bytes_sent user_agent

cloudflare:
  title: Cloudflare Logpush, for HTTP requests and firewall events
  formats:
    - keys:
        client: ClientIP
        time: EdgeStartTimestamp Datetime EdgeEndTimestamp
        host: ClientRequestHost
        method: ClientRequestMethod
        path: ClientRequestURI ClientRequestPath
        query: ClientRequestQuery
        protocol: ClientRequestProtocol
        status: EdgeResponseStatus
        bytes_sent: EdgeResponseBodyBytes EdgeResponseBytes
        referrer: ClientRequestReferer
        user_agent: ClientRequestUserAgent
      sample: '{"ClientIP":"203.0.113.7","ClientRequestHost":"shop.example","ClientRequestMethod":"GET","ClientRequestURI":"/a?b=1","ClientRequestUserAgent":"ua 1","EdgeResponseBytes":5,"EdgeResponseStatus":200,"EdgeStartTimestamp":1709632800000000000}'
      has: event_time host method path status bytes_sent user_agent

google-cloud:
  title: Google Cloud's load balancers, Cloud Run and others that fill `httpRequest`
  formats:
    - keys:
        client: httpRequest.remoteIp
        time: timestamp
        method: httpRequest.requestMethod
        url: httpRequest.requestUrl
        protocol: httpRequest.protocol
        status: httpRequest.status
        bytes_sent: httpRequest.responseSize
        referrer: httpRequest.referer
        user_agent: httpRequest.userAgent
      sample: '{"httpRequest":{"requestMethod":"GET","requestUrl":"https://shop.example/a?b=1","status":200,"responseSize":"5","userAgent":"ua 1","remoteIp":"203.0.113.7","serverIp":"192.0.2.9"},"timestamp":"2024-03-05T10:00:00Z"}'
      has: event_time host method path status bytes_sent user_agent

azure:
  title: Azure Application Gateway and Front Door
  formats:
    - keys:
        client: properties.clientIP
        time: timeStamp time
        host: properties.originalHost properties.host
        method: properties.httpMethod
        path: properties.originalRequestUriWithArgs properties.requestUri
        protocol: properties.httpVersion
        status: properties.httpStatus
        bytes_sent: properties.sentBytes
        user_agent: properties.userAgent
      sample: '{"timeStamp":"2024-03-05T10:00:00+00:00","properties":{"clientIP":"203.0.113.7","httpMethod":"GET","originalRequestUriWithArgs":"/a?b=1","requestUri":"/a","httpVersion":"HTTP/1.1","userAgent":"ua 1","httpStatus":200,"sentBytes":5,"originalHost":"shop.example"}}'
      has: event_time host method path protocol status bytes_sent user_agent
    - keys: &front-door
        # Front Door takes clientIp from X-Forwarded-For, whoever sent that.
        client: properties.socketIp properties.socketIP
        forwarded: properties.clientIp
        time: time
        method: properties.httpMethod
        url: properties.requestUri
        status: properties.httpStatusCode
        bytes_sent: properties.responseBytes
        referrer: properties.referer properties.referrer
        user_agent: properties.userAgent
      sample: '{"time":"2024-03-05T10:00:00.0000000Z","properties":{"clientIp":"198.51.100.9","socketIp":"203.0.113.7","httpMethod":"GET","requestUri":"https://shop.example:443/a?b=1","httpStatusCode":"200","responseBytes":"5","userAgent":"ua 1"}}'
      has: event_time host method path status bytes_sent user_agent
    - keys: {<<: *front-door, client: properties.clientIp}
      forgeable: .
      sample: '{"time":"2024-03-05T10:00:00.0000000Z","properties":{"clientIp":"203.0.113.7","httpMethod":"GET","requestUri":"https://shop.example:443/a?b=1","httpStatusCode":"200"}}'
      has: event_time host method path status

aws-waf:
  title: AWS WAF
  formats:
    - keys:
        client: httpRequest.clientIp
        forwarded: httpRequest.headers.x-forwarded-for
        time: timestamp
        host: httpRequest.host httpRequest.headers.host
        method: httpRequest.httpMethod
        path: httpRequest.uri
        query: httpRequest.args
        protocol: httpRequest.httpVersion
        referrer: httpRequest.headers.referer
        user_agent: httpRequest.headers.user-agent
      sample: '{"timestamp":1709632800000,"action":"ALLOW","httpRequest":{"clientIp":"203.0.113.7","headers":[{"name":"Host","value":"shop.example"},{"name":"user-agent","value":"ua 1"}],"uri":"/a","args":"b=1","httpVersion":"HTTP/1.1","httpMethod":"GET"}}'
      has: event_time host method path protocol user_agent

aws-api-gateway:
  title: Amazon API Gateway's JSON
  formats:
    - keys:
        when: requestTime requestTimeEpoch
        client: ip sourceIp
        time: requestTimeEpoch requestTime
        host: domainName
        user_name: user
        method: httpMethod
        path: path resourcePath
        request: routeKey
        status: status
        bytes_sent: responseLength
      sample: '{"requestId":"r1","ip":"203.0.113.7","user":"ann","requestTime":"05/Mar/2024:10:00:00 +0000","httpMethod":"GET","resourcePath":"/a?b=1","status":"200","protocol":"HTTP/1.1","responseLength":"5"}'
      has: event_time user_name method path protocol status bytes_sent

logstash:
  title: Logstash's grok names, and those of the Elastic Common Schema
  formats:
    - keys:
        when: verb rawrequest
        client: clientip
        time: timestamp
        user_name: auth
        method: verb
        path: request
        protocol: httpversion
        status: response
        bytes_sent: bytes
      quoted: true
      sample: '{"@timestamp":"2024-03-05T10:00:09Z","host":"web1","clientip":"203.0.113.7","auth":"ann","timestamp":"05/Mar/2024:10:00:00 +0000","verb":"GET","request":"/a?b=1","httpversion":"1.1","response":"200","bytes":"5","referrer":"\"http://r.example/\"","agent":"\"ua 1\""}'
      has: event_time user_name method path protocol status bytes_sent referrer user_agent
    - keys:
        when: http.request.method http.response.status_code url.original url.path
        client: source.address
        vague_client: client.ip source.ip
        time: timestamp @timestamp
        host: url.domain destination.domain
        user_name: user.name
        method: http.request.method
        path: url.original url.path
        query: url.query
        protocol: http.version
        status: http.response.status_code
        bytes_sent: http.response.body.bytes
        referrer: http.request.referrer
        user_agent: user_agent.original
      sample: '{"@timestamp":"2024-03-05T10:00:00Z","source":{"address":"203.0.113.7"},"user":{"name":"ann"},"http":{"request":{"method":"GET"},"version":"1.1","response":{"status_code":200,"body":{"bytes":5}}},"url":{"original":"/a?b=1"},"user_agent":{"original":"ua 1"}}'
      has: event_time user_name method path protocol status bytes_sent user_agent

json:
  title: JSON with nginx's variables, or other usual names, as keys
  formats:
    - keys:
        # The peer comes before what a server has itself made of a forwarded header.
        client: remote_addr remote_ip remoteAddr remoteIP remoteIp remote_address remote_host
          client_ip clientip clientIP clientIp client_addr
        vague_client: remote client.ip source.ip src_ip client ip
        forwarded: http_x_forwarded_for x_forwarded_for x-forwarded-for X-Forwarded-For
          forwarded_for xff
        time: time_iso8601 time_local msec ts timestamp time @timestamp date
        host: http_host vhost host server_name
        user_name: remote_user remoteUser username user
        request: request request_line
        method: request_method method request.method http.request.method
        path: request_uri request.uri uri path url.original url
        query: args query_string query
        protocol: server_protocol protocol request.proto
        status: status status_code code http.response.status_code
        bytes_sent: body_bytes_sent bytes_sent size bytes http.response.body.bytes
        referrer: http_referer http_referrer referer referrer
        user_agent: http_user_agent user_agent.original user_agent userAgent agent
      sample: '{"time_local":"05/Mar/2024:11:00:00 +0100","remote_addr":"203.0.113.7","remote_user":"ann","host":"shop.example","request":"GET /a?b=1 HTTP/1.1","status":"200","body_bytes_sent":5,"http_referer":"http://r.example/","http_user_agent":"ua 1"}'
      has: event_time host user_name method path protocol status bytes_sent referrer user_agent

nginx-error:
  title: nginx's error log
  formats:
    - code: nginx error
      sample: '2024/03/05 10:00:00 [error] 7#7: *3 open() "/a" failed, client: 203.0.113.7, server: _, request: "GET /a?b=1 HTTP/1.1", upstream: "http://192.0.2.9/a", host: "shop.example", referrer: "http://r.example/"'
      has: event_time host method path protocol referrer

apache-error:
  title: Apache's error log, 2.2 and 2.4
  formats:
    - code: apache error
      sample: '[Tue Mar 05 10:00:00.000000 2024] [core:error] [pid 7:tid 8] [client 203.0.113.7:5000] AH00128: no file'
      has: event_time

lighttpd-error:
  title: Failed logins in lighttpd's error log
  formats:
    - code: lighttpd error
      sample: "2024-03-05 10:00:00: (mod_auth.c.875) password doesn't match for /staff username: ann, IP: 203.0.113.7"
      has: event_time user_name
