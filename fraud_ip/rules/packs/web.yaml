# The web pack. docs/rules.md says how to use and tune it.
#
# A page or a message elsewhere can make a visitor's device request any URL of ours, any number of
# times. So probes and exploits block only a `script`, and anybody else is at most challenged. To an
# app a challenge is a ban, so one that the site has served gets neither for a few odd requests.
#
# A sample is a log line without its time. `20x3s` sends it 20 times, 3 s apart, with {n} counting
# from 1. CHROME, OLD and GOOGLEBOT stand for a current browser, an outdated one and the crawler.
# VISIT is a page and its style sheet, just before. YESTERDAY is the home page, a day before.

paths:
  login:
    - /session
    - /sessions
    - regex: '/(wp-login|log[_-]?[io]n|sign[_-]?in|loginpost|login_check|j_security_check)(\.\w{2,6})?/?$'
    - regex: '/(anmelden|einloggen|connexion|iniciar-sesion|entrar|accedi|inloggen|logowanie)(\.\w{2,6})?/?$'
  signup:
    - regex: '/(register|sign[_-]?up|createpost|registrieren|inscription|registro)(\.\w{2,6})?/?$'
  payment:
    [/pay, /payment, /payments, /checkout, /checkout/, "*/checkout/pay", "*/checkout/payment",
     /api/checkout, /api/payment, /api/payments, "*/payment-information", "*/wc/store/v1/checkout"]
  comment:
    ["*/wp-comments-post.php", "*/comment", "*/comments", "*/reviews", /contact, /contact/]

forms:
  login:
    - path: $login
      fails:
        any:
          - {status: [400, 401, 403, 422, 429]}
          - {status: 200, path: "*/wp-login.php"}
          - {status: [200, 302, 303], all: web.known-page, not: web.gets-around}
    - all: web.script  # an app whose token has expired fails here all day
      path: {regex: '/(token|auth|authenticate|password)/?$'}
      fails: {status: [400, 401, 403, 422, 429]}
    - method: "*"  # Basic auth. Nothing checks the name on a public page, so that is no success.
      user_name: "*"
      status: 401
      fails:
        not: {seen: {user_name: "*", status: 2xx, same: [client, user_name, path], before: 7d, after: 3s}}
  signup: {path: $signup, fails: {status: [400, 403, 409, 422, 429]}}
  payment:
    - {path: $payment, fails: {status: [400, 402, 422]}}
    - {parameters: wc-ajax=checkout, fails: {status: [400, 402, 422]}}
  comment: {path: $comment, fails: {status: [400, 403, 409, 422, 429]}}

filters:
  # Who says that it is asking.
  web.agent:  # fetches what others name, or is an app, a monitor or a package manager
    user_agent:
      regex:
        - '(?i)bot|spider|crawl|slurp|archiv|preview|fetch|proxy|embed|link|\+https?:|google|bing'
        - '(?i)facebook|whatsapp|slack|discord|telegram|skype|mastodon|outlook|office|mail|writer'
        - '(?i)feed|rss|reader|podcast|wordpress|jetpack|wp-|cfnetwork|dalvik|okhttp|dart|alamofire'
        - '(?i)monitor|uptime|health|check|probe|pingdom|valid|cloudflare|cloudfront|fastly|akamai'
        - '(?i)maven|gradle|ivy|npm|yarn|\bpip/|\buv/|conda|composer|cargo|nuget|bundler|rubygems'
        - '(?i)\bapt\b|dnf|yum|pacman|homebrew|chef|puppet|ansible|docker|artifactory|nexus'
  web.browser:
    user_agent: {regex: '^(Moz[a-z]+|Opera)/.*(Gecko|AppleWebKit|MSIE|Trident|Presto|Chrome/)'}
    not: web.agent
  web.outdated:  # older than what Windows 7 and iOS 12 can run
    all: web.browser
    not: {user_agent: {regex: '(Chrome|Chromium|CriOS|Firefox|FxiOS)/\d{3}|AppleWebKit/6(0[5-9]|[1-9])'}}
  web.nameless: {user_agent: "-"}
  web.tool:
    user_agent:
      regex:
        - '(?i)^(curl|wget|python|aiohttp|go-http-client|libwww|lwp|php|guzzle|ruby|java/|axios)'
        - '(?i)^mozilla/\d\.0$|requests/|httpx|httpclient|winhttp|powershell|fasthttp|zgrab'
    not: {user_agent: {regex: '(?i)xmlrpc'}}
  web.script:  # a browser's referrer has a scheme
    any: [web.tool, web.nameless, {all: web.outdated, referrer: ["-", {regex: '^[^:]+$'}]}]
  web.from-origin: {referrer: {regex: '^https?://[^/]+/?$'}}  # a home page, or any page elsewhere

  # What came of it. 401 and 429 are left out: they are what our own tools meet.
  web.refused: {status: [400, 403-406, 409-428, 444]}
  web.unserved: {status: [301-303, 307-308, 4xx]}

  # What was asked for.
  web.asset:
    normalize: true
    path: {regex: '\.(css|m?js|map|png|jpe?g|gif|webp|avif|svg|ico|woff2?|ttf|eot|mp4|ts|m4s)/?$'}
  web.expected:  # what devices and crawlers ask of every site
    normalize: true
    path: {regex: '^/\.well-known/|^/[^/]+\.(txt|xml|webmanifest)(\.gz)?$|/(manifest\.json|feed/?|rss/?)$'}
  web.secret:
    normalize: true
    path:
      regex:
        - '/\.(env|git|svn|hg|aws|ssh|docker|vscode|idea|kube|ds_store)([./_-]|$)'
        - '/\.(bash_history|bashrc|htpasswd|htaccess|npmrc|netrc|ftpconfig|s3cfg|gitconfig)$'
        - '/(wp-config|config|configuration|settings|database|db)\.(php|inc)[._~-]'
        - '^(/[^/]+)?/(wp-config\.php|web\.config|id_rsa|wallet\.dat|sftp-config\.json|[\w.-]+\.tf(state|vars))$'
        - '^(/[^/]+)?/[\w-]*(credentials|secrets?|passwords?|docker-compose)\.(txt|json|ya?ml)$'
        - '^(/[^/]+)?/(proc/self/|etc/(passwd|shadow)$|service[_-]?account\w*\.json$)'
  web.backup:
    normalize: true
    path:
      regex:
        - '^(/[^/]+)?/[^/]+\.(sql(\.\w+)*|bak|old|orig|save|swp|mdb)$'
        - '^/(back|backups?|bak|old|restore|dumps?|temp|tmp)/[^/]+\.(zip|rar|7z|tar|t?gz|bz2)$'
        - '^/(\w*backup\w*|bak|www|wwwroot|web|website|site|public_html|htdocs|html|root|db|dump|database|old)\.(zip|rar|7z|tar|t?gz|tar\.\w+)$'
  web.admin-page:
    normalize: true
    path:
      regex:
        - '/(wp-login\.php|xmlrpc\.php|wlwmanifest\.xml|wp-admin/?|wp-includes/?)$'
        - '/(phpmyadmin[\d._-]*|pma|myadmin|adminer|phpinfo|elfinder|fckeditor)(/|\.php$|$)'
        - '^(/[^/]+)?/(admin|administrator|manager)(/?$|/[^?]*\.(php|aspx?|jsp|txt)$|\.php$|/html$)'
        - '^/(actuator|solr|geoserver|jenkins|jmx-console|druid|telescope|_ignition|_profiler)(/|$)'
        - '^/(hnap1|boaform|goform|gponform|remote/login|dana-na|\+cscoe\+)(/|$)'
        - '/(shell|cmd|webshell|wso|alfa|c99|r57|eval-stdin|setup-config)\.(php|aspx?|jsp)$'
  web.shallow: {normalize: true, path: {regex: '^(/[^/.][^/]*)?/(\.[^/]+/)?[^/]+$'}}
  web.program: {normalize: true, path: {regex: '\.(php\d?|phtml|aspx?|ashx|jsp|cgi|pl|cfm)$'}}
  web.cms-internals:
    normalize: true
    path: {regex: '/wp-(includes|content|admin/(css|js|images|includes|maint))/(.*(\.php|/))?$'}
  web.api:
    normalize: true
    path: {regex: 'api[/.-]|/v\d+/|graphql|rpc|ajax|/_|hook|callback|notif|/ipn|/cron'}
  web.payload:
    normalize: true
    any:
      - path: {regex: '(/\.\.){2}[/\\]|^/\.\./|\.\.[\\;]|%2e%2e|\x00|\$\{(jndi|env|lower|\(?#)|<\?php'}
        not: {status: 2xx, all: web.asset}
      - path: {regex: '\b(sleep|benchmark)\(\s*\d|[''")]\s*union\s+(all\s+)?select\b|waitfor delay'}
      - query:
          regex:
            - '(\.\.[/\\]){2}|=/etc/passwd|php://(input|filter)|auto_prepend_file|<\?php|\$\{jndi'
            - 'union(\s|/\*.*?\*/)+(all(\s|/\*.*?\*/)+)?select\b|information_schema\.|waitfor delay'
            - '\b(sleep|benchmark|extractvalue|updatexml)\(\s*\d|[''"]\s*(or|and)\s+[''"]?\d+[''"]?\s*='
            - '\b(shell_exec|call_user_func\w*|invokefunction|base64_decode|phpinfo|eval)\s*[(&]'
            - '[;|`]\s*(wget|curl|chmod|nc|bash|sh)\s|<script|\bon(error|load)\s*='
        not:
          - {status: 2xx, query: {regex: '(^|&)(q|s|k|query|search\w*|term|keywords?)='}}
          - {query: {regex: '(^|&)(q|query|sql)=(select|with)\s'}}
  web.page-request: {method: [GET, HEAD], user_name: "-", status: [200, 5xx, 429, 499], not: web.asset}
  web.probe:  # a path that the site has served to anybody is no guess
    method: [GET, HEAD, POST]
    any:
      - {all: [web.secret, web.unserved]}
      - {status: 2xx, all: [web.secret, web.shallow], user_name: "-"}
      - {all: web.refused, any: [web.backup, web.admin-page], not: web.known-path}
      - {status: [301, 308], all: web.backup, not: web.known-path}

  # What the site has served.
  web.accepted: {method: POST, status: [2xx, 302, 303]}
  web.page:
    normalize: true
    any: [{status: [2xx, 304]}, web.accepted]
    not: [web.asset, web.secret, {path: /robots.txt}, {method: GET, path: $login}]
  web.known-page:  # to anybody
    seen: {normalize: true, method: GET, status: [2xx, 304], not: web.asset, same: path, before: 7d}
  web.known-path:
    any: [web.known-page, {seen: {normalize: true, method: POST, status: 2xx, same: path, before: 7d}}]
  web.has-pages: {seen: {normalize: true, all: web.page, other: path, before: 2d}}
  web.has-assets: {seen: {status: [2xx, 304], all: web.asset, not: {path: /favicon.ico}, before: 2d}}
  web.visitor: {any: [web.has-pages, web.has-assets]}
  web.gets-around: {seen: {normalize: true, all: web.page, other: path, before: 10m, after: 3s}}
  web.is-browsing: {seen: {normalize: true, all: web.page, other: path, before: 1m}}
  web.from-home:  # the site has served other paths under that referrer
    all: web.from-origin
    seen: {status: [2xx, 304], all: web.from-origin, same: referrer, other: path, before: 1d}
  web.regular:
    seen: {any: [web.accepted, {status: [2xx, 304], path: /}], before: 8d, until: 12h}

thresholds:
  probe:
    catches: A script that asks for secrets, backups or admin pages, and has been served nothing else.
    fooled_by: A scanner of your own.
    reason: Probed for secrets, backups or admin pages
    all: [web.script, web.probe]
    any:
      - {not: web.visitor}
      - {all: [web.tool, web.secret, web.shallow], user_name: "-"}
    count: 1
    lateness: 5s
    expires: 4h
    repeat: 2
    fires:
      - '203.0.113.1 "GET /.env HTTP/1.1" 200 "-" "python-requests/2.32.3"'
      - '203.0.113.1 "GET //app/.%67it/HEAD HTTP/1.1" 301 "-" "OLD"'
      - '203.0.113.1 "GET /.env HTTP/1.1" 404 "www.example.com" "OLD"'
      - '203.0.113.1 "HEAD /backup/shop.tar.gz HTTP/1.1" 301 "-" "-"'
      - '203.0.113.1 "GET /phpMyAdmin/index.php HTTP/1.1" 444 "-" "curl/8.5.0"'
      - [VISIT, '203.0.113.1 "GET /.git/config HTTP/1.1" 404 "-" "curl/8.5.0"']
    quiet:
      - '203.0.113.1 "GET /.env HTTP/2.0" 404 "-" "CHROME"'
      - '203.0.113.1 "GET /.env HTTP/1.1" 404 "https://prank.example/" "OLD"'
      - '203.0.113.1 "GET /.env HTTP/1.1" 404 "-" "SomePlayer/2.1"'
      - [VISIT, '203.0.113.1 "GET /.env HTTP/1.1" 404 "-" "OLD"']
      - [VISIT, '203.0.113.1 "HEAD /backups/today.zip HTTP/1.1" 404 "-" "curl/8.5.0"']
      - '203.0.113.1 "GET /.env HTTP/1.1" 404'
      - '203.0.113.1 "GET /backups/shop.sql.gz HTTP/1.1" 401 "-" "Wget/1.21.4"'
      - '203.0.113.1 "GET /shop/raw/main/.env.example HTTP/1.1" 200 "-" "curl/8.5.0"'
      - - '203.0.113.2 "GET /actuator/health HTTP/1.1" 200 "-" "curl/8.5.0"'
        - '203.0.113.1 "GET /actuator/health HTTP/1.1" 404 "-" "curl/8.5.0"'

  probe-script:
    catches: A tool that asks for one such path or missing program after another, whatever else it has been served.
    fooled_by: A job of your own that looks for several backups that are not there.
    reason: Probed for several secrets, backups or admin pages
    normalize: true
    user_name: "-"
    any: [web.tool, {all: web.nameless, not: web.has-assets}]
    all: {any: [web.probe, {all: [web.program, web.refused], not: [web.api, web.known-path]}]}
    distinct: path
    count: 5
    within: 10m
    lateness: 5s
    expires: 4h
    repeat: 2
    fires:
      - [VISIT, '5x2s 203.0.113.1 "GET /site{n}/admin/ HTTP/1.1" 404 "-" "curl/8.5.0"']
      - '5x1s 203.0.113.1 "GET /x{n}.php HTTP/1.1" 404 "-" "-"'
    quiet:
      - [VISIT, '50x1s 203.0.113.1 "GET /site{n}/.env HTTP/1.1" 404 "-" "-"']

  probe-run:
    catches: A few such probes under any name, from a client that has been served nothing.
    fooled_by: A link preview, to which somebody feeds three such links.
    reason: Began with several probes
    action: challenge
    normalize: true
    all: web.probe
    not: [web.visitor, web.browser, web.script]
    distinct: path
    count: 3
    within: 1h
    lateness: 5s
    expires: 4h
    fires:
      - '3x40s 203.0.113.1 "GET /site{n}/.env HTTP/1.1" 404 "-" "GOOGLEBOT"'
    quiet:
      - [VISIT, '9x40s 203.0.113.1 "GET /site{n}/.env HTTP/1.1" 404 "-" "GOOGLEBOT"']

  probe-sweep:
    catches: Many such probes from one client, whatever it says that it is.
    fooled_by: A page elsewhere that loads ten such URLs of yours.
    reason: Probed for many secrets, backups or admin pages
    action: challenge
    normalize: true
    all: web.probe
    not: {user_name: "*", all: web.has-pages}
    distinct: path
    count: 10
    within: 10m
    lateness: 5s
    expires: 4h
    repeat: 2
    fires:
      - [VISIT, '10x2s 203.0.113.1 "GET /site{n}/.env HTTP/1.1" 200 "https://shop.example/" "CHROME"']
      - '10x2s 203.0.113.1 "GET /site{n}/wp-login.php HTTP/1.1" 444 "-" "GOOGLEBOT"'
    quiet:
      - '50x1s 203.0.113.1 "GET /wp-admin/ HTTP/2.0" 404 "-" "CHROME"'
      - '50x1s 203.0.113.1 "PROPFIND /dav/{n}/.DS_Store HTTP/1.1" 404 "-" "WebDAVFS/3.0.0"'

  probe-hint:
    catches: One such probe from a browser that has loaded no asset, or from an app that has been served nothing.
    fooled_by: A curious visitor, or a link that somebody planted.
    reason: Asked for a secret, a backup or an admin page
    action: challenge
    all: web.probe
    any:
      - {all: web.browser, not: [web.has-assets, {all: web.script, not: web.has-pages}]}
      - {not: [web.browser, web.script, web.agent, web.visitor], user_agent: "*"}
      - {method: POST, all: web.agent, any: [web.secret, web.program], not: [web.visitor, {path: "*/xmlrpc.php"}]}
    count: 1
    lateness: 5s
    fires:
      - '203.0.113.1 "GET /.env HTTP/2.0" 404 "https://prank.example/" "CHROME"'
      - '203.0.113.1 "GET /www.zip HTTP/1.1" 301 "-" "SomeScanner/1.0"'
    quiet:
      - '203.0.113.1 "GET /wp-admin/ HTTP/2.0" 302 "-" "CHROME"'
      - '203.0.113.1 "GET /blog/how-to-secure-phpmyadmin HTTP/2.0" 404 "-" "CHROME"'
      - '203.0.113.1 "GET /.git/config HTTP/1.1" 404 "-" "GOOGLEBOT"'
      - [VISIT, '203.0.113.1 "GET /.env HTTP/1.1" 404 "-" "SomePlayer/2.1"']

  stranger:
    catches: A browser that has been served nothing, and comes from no page to a path that the site has never served.
    fooled_by: A visitor who mistypes an address, or follows a dead link from an e-mail.
    reason: Began with a page that the site has never had
    action: challenge
    all: web.browser
    any:
      - {all: web.refused, any: [{referrer: "-"}, {method: POST}, web.outdated, web.cms-internals]}
      - {all: web.unserved, method: HEAD}
    not: [web.asset, web.expected, web.api, web.visitor, web.known-path, web.probe]
    count: 1
    lateness: 5s
    fires:
      - '203.0.113.1 "GET /vpn/index.html HTTP/1.1" 404 "-" "CHROME"'
    quiet:
      - [VISIT, '203.0.113.1 "GET /sale HTTP/2.0" 404 "-" "CHROME"']
      - '203.0.113.1 "GET /sale HTTP/2.0" 404 "https://forum.example/" "CHROME"'
      - '203.0.113.1 "GET /.well-known/traffic-advice HTTP/2.0" 404 "-" "CHROME"'
      - '203.0.113.1 "GET /podcast/old HTTP/1.1" 404 "-" "SomePlayer/2.1"'
      - - '203.0.113.2 "GET /sale HTTP/2.0" 200 "-" "CHROME"'
        - '203.0.113.1 "GET /sale HTTP/2.0" 410 "-" "CHROME"'

  backdoor:
    catches: A script that looks inside WordPress's own folders, where web shells are left.
    fooled_by: A tool of your own whose first call of a plug-in's file is refused.
    reason: Looked for a backdoor
    normalize: true
    method: [GET, HEAD]
    all: [web.script, web.cms-internals]
    any:
      - {all: web.unserved, not: web.known-path}
      - {status: 2xx, path: ["*/wp-includes/*", "*/", "*/index.php"]}
    not: [web.has-assets, {all: web.has-pages, not: web.tool}]
    count: 1
    lateness: 5s
    expires: 4h
    repeat: 2
    fires:
      - '203.0.113.1 "GET /wp-content/plugins/gallery/up.php HTTP/1.1" 404 "-" "OLD"'
      - '203.0.113.1 "GET /wp-includes/fonts/ HTTP/1.1" 200 "-" "Go-http-client/1.1"'
    quiet:
      - '203.0.113.1 "GET /wp-content/uploads/2024/cat.png HTTP/1.1" 404 "-" "curl/8.5.0"'
      - '203.0.113.1 "GET /wp-content/plugins/shop/paid.php HTTP/1.1" 502 "-" "curl/8.5.0"'
      - - '203.0.113.2 "GET /wp-content/plugins/shop/paid.php HTTP/1.1" 200 "-" "curl/8.5.0"'
        - '203.0.113.1 "GET /wp-content/plugins/shop/paid.php HTTP/1.1" 400 "-" "curl/8.5.0"'

  missing-script:
    catches: A script that has been served nothing, and asks for a PHP, ASP or JSP file that the site has never served, or tests for any such file with no User-Agent.
    fooled_by: An integration that still calls a page that you removed over a week ago.
    reason: Asked for a program that is not there
    action: challenge
    any:
      - {status: [404, 410, 444], any: [web.tool, web.nameless], all: web.program}
      - {method: HEAD, all: [web.nameless, web.unserved], path: "*.*", not: [web.asset, web.expected]}
    not: [web.api, web.visitor, web.known-path, web.probe]
    count: 1
    lateness: 5s
    fires:
      - '203.0.113.1 "GET /x1.php HTTP/1.1" 404 "-" "-"'
    quiet:
      - '203.0.113.1 "GET /rss.php HTTP/1.1" 404 "-" "FreshRSS/1.24"'
      - '203.0.113.1 "POST /shop/callback.php HTTP/1.1" 404 "-" "GuzzleHttp/7"'

  guessing-paths:
    catches: A client that tries many pages that the site has never served.
    fooled_by: A link checker that does not say so.
    reason: Tried many pages that are not there
    action: challenge
    normalize: true
    method: [GET, HEAD, POST]
    status: [403, 404, 444]
    user_name: "-"
    any: [web.browser, web.script, {not: [web.agent, web.visitor]}, {all: web.program, not: web.visitor}]
    not:
      - web.asset
      - web.known-path
      - {all: web.api, any: [web.has-pages, web.regular]}
      - {path: ["*/@v/*", "*/@latest", "*.pom", "*.jar", "*.sha1", "*.whl"]}
    distinct: path
    count: 40
    within: 5m
    lateness: 5s
    fires:
      - '40x1s 203.0.113.1 "GET /word{n} HTTP/1.1" 404 "https://shop.example/" "CHROME"'
      - '40x1s 203.0.113.1 "GET /word{n}.php HTTP/1.1" 444 "-" "GOOGLEBOT"'
    quiet:
      - '99x1s 203.0.113.1 "GET /repo/lib{n}/index HTTP/1.1" 404 "-" "Apache-Maven/3.9.6"'
      - '99x1s 203.0.113.1 "GET /icons/{n}.png HTTP/2.0" 404 "-" "CHROME"'
      - [VISIT, '99x1s 203.0.113.1 "GET /old/{n}.php HTTP/1.1" 404 "-" "GOOGLEBOT"']

  junk:
    catches: A client that has been served nothing, and keeps speaking other protocols than HTTP.
    fooled_by: A device that tries HTTPS on a plain port again and again.
    reason: Sent what is not HTTP
    action: challenge
    status: 400
    method: "-"
    not: web.visitor
    count: 8
    within: 10m
    lateness: 5s
    fires:
      - '8x5s 203.0.113.1 "SSH-2.0-Go" 400 "-" "-"'
    quiet:
      - '3x1s 203.0.113.1 "\x16\x03\x01" 400 "-" "-"'
      - [VISIT, '20x5s 203.0.113.1 "-" 400 "-" "-"']

  exploit:
    catches: A script that sends path traversal, SQL, code or shell commands in its URL.
    fooled_by: A penetration test that you ordered.
    reason: Tried an exploit
    all: [web.script, web.payload]
    any: [{not: web.visitor}, {all: web.tool, user_name: "-", not: {status: 2xx}}]
    count: 1
    lateness: 5s
    expires: 12h
    repeat: 2
    fires:
      - '203.0.113.1 "GET /item?id=1%27+UNION/**/SELECT+1,2-- HTTP/1.1" 200 "-" "OLD"'
      - '203.0.113.1 "GET /cgi-bin/.%2e/.%2e/bin/sh HTTP/1.1" 400 "-" "-"'
      - '203.0.113.1 "GET /?page=../../../etc/passwd HTTP/1.1" 200 "-" "curl/8.5.0"'
    quiet:
      - '203.0.113.1 "GET /search?q=union+select+tutorial HTTP/1.1" 200 "-" "curl/8.5.0"'
      - '203.0.113.1 "GET /db?sql=SELECT+1+UNION+SELECT+2 HTTP/1.1" 504 "-" "curl/8.5.0"'
      - '203.0.113.1 "GET /live/hd/../audio/1.aac HTTP/1.1" 200 "-" "curl/8.5.0"'
      - '203.0.113.1 "GET /blog/union-select-and-etc-passwd HTTP/1.1" 200 "-" "curl/8.5.0"'
      - [VISIT, '203.0.113.1 "GET /?page=../../../etc/passwd HTTP/1.1" 404 "-" "OLD"']

  exploit-sweep:
    catches: Many different exploits from one client, whatever it says that it is.
    fooled_by: A page elsewhere that loads fifteen such URLs of yours.
    reason: Tried many exploits
    action: challenge
    normalize: true
    all: web.payload
    not: {status: 2xx, all: web.has-pages, not: [web.browser, web.script]}
    distinct: target
    count: 15
    within: 10m
    lateness: 5s
    expires: 4h
    repeat: 2
    fires:
      - '15x1s 203.0.113.1 "GET /item?id=1+AND+SLEEP({n}) HTTP/1.1" 200 "https://shop.example/" "CHROME"'
    quiet:
      - '30x9s 203.0.113.1 "GET /search?q=sleep({n}) HTTP/2.0" 200 "-" "CHROME"'

  exploit-hint:
    catches: One exploit that was refused, from a browser or an app that has been served nothing.
    fooled_by: A link that somebody planted.
    reason: Sent what looks like an exploit
    action: challenge
    status: [4xx, 500]
    all: web.payload
    not: [web.script, web.agent, web.visitor]
    count: 1
    lateness: 5s
    fires:
      - '203.0.113.1 "GET /?page=../../../etc/passwd HTTP/2.0" 404 "-" "CHROME"'
    quiet:
      - '203.0.113.1 "GET /search?q=%3Cscript%3E+tag HTTP/2.0" 200 "-" "CHROME"'
      - [VISIT, '203.0.113.1 "GET /find?text=%3Cscript%3E HTTP/2.0" 403 "-" "CHROME"']

  attack-tool:
    catches: A vulnerability scanner that names itself, or an exploit in the User-Agent.
    fooled_by: A scan that you ordered.
    reason: Used an attack tool
    user_agent:
      regex:
        - '(?i)\b(sqlmap|nikto|nuclei|wpscan|acunetix|netsparker|openvas|nessus|commix)\b'
        - '(?i)\b(dirbuster|gobuster|feroxbuster|wfuzz|fuzz faster|nmap scripting|masscan)\b'
        - '(?i)\$\{(jndi|\$\{|lower|env)|\(\)\s*\{\s*:|<\?php|<script|union\s+select'
    count: 1
    expires: 12h
    repeat: 2
    fires:
      - '203.0.113.1 "GET / HTTP/1.1" 200 "-" "sqlmap/1.8.4#stable (https://sqlmap.org)"'
      - '203.0.113.1 "GET / HTTP/1.1" 200 "-" "${jndi:ldap://198.51.100.9/a}"'
    quiet:
      - '203.0.113.1 "GET /blog/sqlmap HTTP/2.0" 200 "https://sqlmap.example/" "CHROME"'

  proxy:
    catches: An attempt to use the server as a proxy.
    fooled_by: The log of a real forward proxy, whose own users are refused now and then.
    reason: Tried to use the server as a proxy
    method: CONNECT
    status: [3xx, 400, 403-405, 501]
    target: {regex: '^[^/]+:\d+$'}
    count: 1
    expires: 4h
    repeat: 2
    fires:
      - '203.0.113.1 "CONNECT mail.example:25 HTTP/1.1" 405 "-" "-"'
    quiet:
      - '203.0.113.1 "CONNECT /chat HTTP/2.0" 400 "-" "CHROME"'

  proxy-hint:
    catches: A script that asks for a whole URL, as one asks a proxy.
    fooled_by: An old proxy in front of a tool.
    reason: Asked for a whole URL, as from a proxy
    action: watch
    protocol: HTTP/1.*
    status: 4xx
    all: web.script
    target: ["http://*", "https://*"]
    count: 1
    fires:
      - '203.0.113.1 "GET http://judge.example/env HTTP/1.1" 404 "-" "Go-http-client/1.1"'
    quiet:
      - '203.0.113.1 "GET https://shop.example/gone HTTP/2.0" 404 "-" "curl/8.5.0"'

  flood:
    catches: Hundreds of requests for one path and no other page, from a script or with the site's home page as the referrer.
    fooled_by: A new integration that reads one URL over three times a second, with no Basic auth.
    reason: Flooded one page
    normalize: true
    all: web.page-request
    any: [web.tool, {all: web.script, not: web.has-pages}, web.from-home]
    not: [web.is-browsing, {all: web.has-assets, not: web.tool}]
    per: [client, path]
    count: 600
    within: 3m
    lateness: 5s
    repeat: 2
    fires:
      - '600x0s 203.0.113.1 "GET /search?q={n} HTTP/1.1" 200 "-" "curl/8.5.0"'
      - - '203.0.113.2 "GET /sale HTTP/2.0" 200 "https://shop.example/" "CHROME"'
        - '600x0s 203.0.113.1 "GET /search?q={n} HTTP/2.0" 200 "https://shop.example/" "CHROME"'
    quiet:
      - '900x0s 203.0.113.1 "GET /search?q={n} HTTP/2.0" 200 "https://prank.example/" "CHROME"'
      - '600x1s 203.0.113.1 "GET /prices HTTP/1.1" 200 "-" "curl/8.5.0"'

  flood-hint:
    catches: Such a flood from any other client that comes from no page of the site's.
    fooled_by: A page elsewhere that loads one path of yours hundreds of times.
    reason: Asked for one page hundreds of times
    action: challenge
    normalize: true
    all: web.page-request
    any: [{referrer: "-"}, web.from-origin]
    not: [web.tool, {all: [web.browser, web.is-browsing]}, {all: web.has-pages, not: web.browser}]
    per: [client, path]
    count: 600
    within: 3m
    lateness: 5s
    fires:
      - '600x0s 203.0.113.1 "GET /search?q={n} HTTP/2.0" 200 "-" "CHROME"'
    quiet:
      - [VISIT, '900x0s 203.0.113.1 "GET /search?q={n} HTTP/2.0" 200 "-" "CHROME"']

  flood-wide:
    catches: Far more requests for pages than people make, from a browser or a script.
    fooled_by: A load test, or thousands of people behind one address.
    reason: Flooded the site
    action: challenge
    user_name: "-"
    any: [web.browser, web.script]
    not: [web.asset, {all: web.api, not: web.browser, status: 2xx}]
    count: 2000
    within: 1m
    lateness: 5s
    fires:
      - '2000x0s 203.0.113.1 "GET /products/{n} HTTP/2.0" 200 "https://shop.example/" "CHROME"'
    quiet:
      - '2000x0s 203.0.113.1 "POST /api/events HTTP/1.1" 202 "-" "python-requests/2.32.3"'

  login:
    catches: Fast password guessing by a script, or by a client that has been served nothing but the form.
    fooled_by: An app that retries a wrong password every few seconds.
    reason: Guessed passwords
    form: login
    share: {failed: login, any: [web.tool, {not: web.visitor}], called: failed, at_least: 90%}
    count: 20
    within: 5m
    lateness: 5s
    repeat: 2
    fires:
      - '20x2s 203.0.113.1 "POST /login HTTP/1.1" 401 "https://shop.example/login" "CHROME"'
      - '20x2s 203.0.113.1 "POST //WP-login.php HTTP/1.1" 200 "-" "CHROME"'
      - '20x2s 203.0.113.1 "POST /connect/token HTTP/1.1" 400 "-" "python-requests/2.32.3"'
      - - '20x2s 203.0.113.1 "GET /konto/anmelden HTTP/1.1" 200 "-" "CHROME"'
        - '20x2s 203.0.113.1 "POST /konto/anmelden HTTP/1.1" 302 "-" "CHROME"'
    quiet:
      - '8x9s 203.0.113.1 "POST /login HTTP/2.0" 401 "https://shop.example/login" "CHROME"'
      - [VISIT, '28x9s 203.0.113.1 "POST /login HTTP/2.0" 401 "https://shop.example/login" "CHROME"']
      - '99x1s 203.0.113.1 "POST /oauth/token HTTP/2.0" 401 "-" "okhttp/4.12.0"'
      - - '30x9s 203.0.113.1 "POST /login HTTP/2.0" 401 "https://shop.example/login" "CHROME"'
        - '90x3s 203.0.113.1 "POST /login HTTP/2.0" 302 "https://shop.example/login" "CHROME"'

  login-slow:
    catches: Password guessing at any speed, from an address that is new to the site.
    fooled_by: A device that tries an old password for days, or a new office while the login is down.
    reason: Kept guessing passwords
    form: login
    share: {failed: login, any: [web.tool, {not: web.regular}], called: failed, at_least: 95%}
    count: 40
    within: 12h
    lateness: 5s
    expires: 4h
    repeat: 2
    fires:
      - [VISIT, '40x600s 203.0.113.1 "POST /login HTTP/1.1" 401 "-" "CHROME"']
    quiet:
      - '15x600s 203.0.113.1 "POST /login HTTP/2.0" 401 "https://shop.example/login" "CHROME"'
      - [YESTERDAY, '90x9s 203.0.113.1 "POST /login HTTP/2.0" 401 "-" "CHROME"']

  login-volume:
    catches: Very many failed logins from any address, with hardly a success.
    fooled_by: A large office, while the login is down for hours.
    reason: Failed very many logins
    form: login
    share: {failed: login, called: failed, at_least: 98%}
    count: 300
    within: 12h
    lateness: 5s
    expires: 4h
    repeat: 2
    fires:
      - [YESTERDAY, '300x2s 203.0.113.1 "POST /login HTTP/1.1" 401 "-" "CHROME"']
    quiet:
      - '300x1s 203.0.113.1 "POST /login HTTP/2.0" 302 "https://shop.example/login" "CHROME"'

  login-hint:
    catches: A run of failed logins from any address.
    fooled_by: A stubborn customer, or an office, while the login is down.
    reason: Failed many logins
    action: challenge
    form: login
    share: {failed: login, called: failed, at_least: 90%}
    count: 30
    within: 1h
    lateness: 5s
    fires:
      - [YESTERDAY, VISIT, '30x9s 203.0.113.1 "POST /login HTTP/2.0" 401 "-" "CHROME"']
    quiet:
      - '15x9s 203.0.113.1 "POST /login HTTP/2.0" 401 "https://shop.example/login" "CHROME"'

  login-url:
    catches: One password after another in the query of a page, from a client that is served no other.
    fooled_by: An integration that names a browser, and sends its password in every URL.
    reason: Guessed passwords in the URL
    normalize: true
    method: GET
    query: {regex: '(^|&)\w*(password|passwd|pwd)='}
    any: [web.browser, web.admin-page, {path: $login}]
    not: web.visitor
    per: [client, path]
    distinct: query
    count: 30
    within: 10m
    lateness: 5s
    repeat: 2
    fires:
      - '30x1s 203.0.113.1 "GET /db/?user=root&password={n} HTTP/1.1" 200 "-" "CHROME"'
    quiet:
      - '99x1s 203.0.113.1 "GET /sms?password=a&text={n} HTTP/1.1" 200 "-" "curl/8.5.0"'

  login-network:
    catches: Password guessing that is spread over a /24 or /48. Only those who failed, and were served nothing else, are blocked.
    fooled_by: Customers of one network who come straight to the login while it is down.
    reason: Guessed passwords together with its network
    form: login
    per: network
    distinct: client
    share:
      {failed: login, any: [web.tool, {not: web.visitor}], called: failed, at_least: 90%, spare_others: true}
    count: 20
    within: 1h
    lateness: 5s
    repeat: 2
    fires:
      - '20x60s 203.0.113.{n} "POST /login HTTP/1.1" 401 "-" "CHROME"'
    quiet:
      - - '40x60s 203.0.113.{n} "POST /login HTTP/2.0" 401 "https://shop.example/login" "CHROME"'
        - '80x30s 203.0.113.{n} "POST /login HTTP/2.0" 302 "https://shop.example/login" "CHROME"'
      - - '40x60s 203.0.113.{n} "GET / HTTP/2.0" 200 "-" "CHROME"'
        - '40x60s 203.0.113.{n} "POST /login HTTP/2.0" 401 "https://shop.example/login" "CHROME"'

  login-campaign:
    catches: Failed logins from many addresses with one User-Agent, and hardly a success.
    fooled_by: A release of your app that cannot log in.
    reason: Guessed passwords as part of a campaign
    action: watch
    form: login
    per: user_agent
    distinct: client
    share: {failed: login, called: failed, at_least: 85%, spare_others: true}
    count: 30
    within: 30m
    lateness: 5s
    fires:
      - '30x9s 198.18.{n}.7 "POST /login HTTP/1.1" 401 "-" "CHROME"'
    quiet:
      - - '40x9s 198.18.{n}.7 "POST /login HTTP/2.0" 401 "https://shop.example/login" "CHROME"'
        - '90x4s 198.18.{n}.7 "POST /login HTTP/2.0" 302 "https://shop.example/login" "CHROME"'

  form-loop:
    catches: A client that posts one form of any name again and again, and is served nothing else.
    fooled_by: A script of your own that fills in one page's form all day.
    reason: Sent one form again and again, and got nowhere
    normalize: true
    method: POST
    user_name: "-"
    any: [web.browser, web.script]
    all: {any: [{status: [302, 303]}, {status: [200, 400, 401, 403, 422], all: web.known-page}]}
    not: [web.api, web.visitor, {form: [login, signup, payment, comment]}]
    per: [client, path]
    count: 40
    within: 12h
    lateness: 5s
    repeat: 2
    fires:
      - - '40x240s 203.0.113.1 "GET /tunnus HTTP/1.1" 200 "-" "CHROME"'
        - '40x240s 203.0.113.1 "POST /tunnus HTTP/1.1" 200 "-" "CHROME"'
    quiet:
      - [VISIT, '99x15s 203.0.113.1 "POST /settings HTTP/2.0" 302 "-" "CHROME"']
      - '99x1s 203.0.113.1 "POST /ingest HTTP/1.1" 200 "-" "python-requests/2.32.3"'

  form-hint:
    catches: A client that posts one form every few seconds for minutes, and is served no other page meanwhile.
    fooled_by: A page that saves or refreshes itself that often.
    reason: Sent one form faster than people do
    action: challenge
    normalize: true
    method: POST
    user_name: "-"
    any: [web.browser, web.script]
    all:
      any:
        - {status: [302, 303, 400, 401, 403, 422]}
        - {status: 200, all: web.known-page, any: [{query: "-"}, {form: login}, {not: web.has-assets}]}
    not:
      - web.api
      - web.is-browsing
      - {form: login, status: 3xx, not: web.known-page}
    per: [client, target]
    count: 60
    within: 5m
    lateness: 5s
    fires:
      - [VISIT, '90x3s 203.0.113.1 "POST /tunnus HTTP/2.0" 302 "-" "CHROME"']
    quiet:
      - [VISIT, '99x9s 203.0.113.1 "POST /settings HTTP/2.0" 302 "-" "CHROME"']
      - [VISIT, '99x2s 203.0.113.1 "POST /chat/poll HTTP/2.0" 200 "-" "CHROME"']

  wordpress-login:
    catches: A script that sends a password to WordPress and does not get in.
    fooled_by: An administrator who tries a script of their own.
    reason: Tried a WordPress password with a script
    normalize: true
    method: POST
    all: web.script
    any:
      - {path: "*/wp-login.php", not: {status: 302}, any: [web.tool, {not: web.visitor}]}
      - {path: "*/xmlrpc.php", not: [web.tool, web.visitor]}
    count: 1
    lateness: 5s
    expires: 4h
    repeat: 2
    fires:
      - '203.0.113.1 "POST /xmlrpc.php HTTP/1.1" 200 "-" "OLD"'
      - '203.0.113.1 "POST /blog/wp-login.php HTTP/1.1" 200 "-" "python-requests/2.32.3"'
    quiet:
      - '203.0.113.1 "POST /xmlrpc.php HTTP/1.1" 200 "-" "Jetpack by WordPress.com"'
      - '203.0.113.1 "POST /xmlrpc.php HTTP/1.1" 200 "-" "Python-xmlrpc/3.12"'
      - [VISIT, '203.0.113.1 "POST /wp-login.php HTTP/1.1" 200 "-" "OLD"']

  wordpress-xmlrpc:
    catches: Many calls of xmlrpc.php, which takes passwords, from a script or a browser.
    fooled_by: A publishing script of your own that keeps its library's User-Agent.
    reason: Guessed WordPress passwords through XML-RPC
    normalize: true
    method: POST
    any: [web.browser, web.script]
    path: "*/xmlrpc.php"
    not: web.has-assets
    count: 20
    within: 1h
    lateness: 5s
    expires: 4h
    repeat: 2
    fires:
      - '20x30s 203.0.113.1 "POST //xmlrpc.php HTTP/1.1" 200 "-" "CHROME"'
      - '20x1s 203.0.113.1 "POST /xmlrpc.php HTTP/1.1" 200 "-" "python-requests/2.32.3"'
    quiet:
      - '99x1s 203.0.113.1 "POST /xmlrpc.php HTTP/1.1" 200 "-" "CHROME wp-android/25.1"'

  wordpress-hint:
    catches: A browser that has loaded no asset, and calls xmlrpc.php, lists WordPress's users or sends a password without opening the form.
    fooled_by: An old link to an author's page.
    reason: Looked for a way into WordPress
    action: challenge
    normalize: true
    any:
      - {method: POST, path: "*/xmlrpc.php"}
      - {path: "*/wp-json/wp/v2/users*", referrer: "-"}
      - {query: {regex: '^author=\d+$'}, not: web.has-pages}
      - method: POST
        path: "*/wp-login.php"
        not: [web.has-pages, {status: 302}, {seen: {method: GET, path: "*/wp-login.php", before: 1d}}]
    all: web.browser
    not: web.has-assets
    count: 1
    lateness: 5s
    fires:
      - '203.0.113.1 "POST /xmlrpc.php HTTP/1.1" 200 "-" "CHROME"'
      - '203.0.113.1 "GET /?author=1 HTTP/1.1" 301 "-" "CHROME"'
      - '203.0.113.1 "POST /wp-login.php HTTP/1.1" 200 "https://shop.example/" "CHROME"'
    quiet:
      - - '203.0.113.1 "GET /wp-login.php HTTP/2.0" 200 "-" "CHROME"'
        - '203.0.113.1 "POST /wp-login.php HTTP/2.0" 200 "https://shop.example/" "CHROME"'
      - [VISIT, '203.0.113.1 "GET /?author=1 HTTP/2.0" 301 "https://shop.example/" "CHROME"']

  wordpress-users:
    catches: A browser or a script that tries one author's number after another.
    fooled_by: A reader who opens the pages of ten authors.
    reason: Listed WordPress's users
    action: challenge
    any: [web.browser, web.script]
    query: {regex: '^author=\d+$'}
    distinct: query
    count: 10
    within: 2m
    fires:
      - '10x1s 203.0.113.1 "GET /?author={n} HTTP/1.1" 301 "-" "curl/8.5.0"'
    quiet:
      - '30x1s 203.0.113.1 "GET /?author={n} HTTP/1.1" 301 "-" "GOOGLEBOT"'

  card-testing:
    catches: Many payments from one address, nearly all declined.
    fooled_by: A customer who tries a declined card a dozen times in half an hour.
    reason: Tested cards
    form: payment
    share: {failed: payment, called: declined, at_least: 85%}
    count: 12
    within: 30m
    lateness: 5s
    expires: 4h
    repeat: 2
    fires:
      - '12x5s 203.0.113.1 "POST /checkout/payment HTTP/1.1" 402 "-" "CHROME"'
    quiet:
      - '6x40s 203.0.113.1 "POST /checkout/payment HTTP/2.0" 402 "https://shop.example/" "CHROME"'
      - '99x1s 203.0.113.1 "POST /payments/webhook HTTP/1.1" 400 "-" "Stripe/1.0"'

  card-volume:
    catches: Many payments, however they are answered, from a browser that is served no other page meanwhile.
    fooled_by: A crowd that pays over one network, if this log has only the payments.
    reason: Sent many payments
    action: challenge
    form: payment
    all: web.browser
    not: web.is-browsing
    count: 30
    within: 10m
    lateness: 5s
    fires:
      - '40x3s 203.0.113.1 "POST /?wc-ajax=checkout HTTP/1.1" 200 "https://shop.example/" "CHROME"'
    quiet:
      - '99x1s 203.0.113.1 "POST /?wc-ajax=update_order_review HTTP/2.0" 200 "-" "CHROME"'
      - '99x1s 203.0.113.1 "POST /api/payments HTTP/1.1" 201 "-" "python-requests/2.32.3"'

  card-testing-network:
    catches: Declined payments from many addresses of one network.
    fooled_by: A payment service that declines everybody.
    reason: Tested cards together with its network
    action: challenge
    form: payment
    per: network
    distinct: client
    share: {failed: payment, called: declined, at_least: 85%, spare_others: true}
    count: 10
    within: 1h
    lateness: 5s
    fires:
      - '10x60s 203.0.113.{n} "POST /checkout/payment HTTP/1.1" 402 "-" "CHROME"'
    quiet:
      - '40x60s 203.0.113.{n} "POST /checkout/payment HTTP/2.0" 200 "https://shop.example/" "CHROME"'

  form-spam:
    catches: Sign-ups or comments, one after the other, from a client that has been served no other page.
    fooled_by: An app that names a browser, and calls nothing else.
    reason: Sent sign-ups or comments without opening the form
    form: [signup, comment]
    referrer: "-"
    user_agent: "Mozilla/*"
    not: web.visitor
    count: 20
    within: 10m
    lateness: 5s
    repeat: 2
    fires:
      - '20x5s 203.0.113.1 "POST /register HTTP/1.1" 302 "-" "CHROME"'
      - '20x5s 203.0.113.1 "POST /wp-comments-post.php HTTP/1.1" 302 "-" "OLD"'
    quiet:
      - [VISIT, '40x2s 203.0.113.1 "POST /register HTTP/2.0" 401 "-" "CHROME"']
      - '40x5s 203.0.113.1 "POST /register HTTP/2.0" 302 "https://shop.example/register" "CHROME"'
      - '99x1s 203.0.113.1 "POST /api/issues/{n}/comments HTTP/1.1" 201 "-" "python-requests/2.32.3"'

  form-volume:
    catches: Many sign-ups or comments from one address.
    fooled_by: A class that signs up together, or an integration that posts comments.
    reason: Sent many sign-ups or comments
    action: watch
    form: [signup, comment]
    count: 20
    within: 10m
    fires:
      - '20x9s 203.0.113.1 "POST /signup HTTP/1.1" 302 "https://shop.example/signup" "CHROME"'
    quiet:
      - '6x30s 203.0.113.1 "POST /signup HTTP/2.0" 422 "https://shop.example/signup" "CHROME"'

  scraping:
    catches: A client that fetches page after page without following links, and names no crawler.
    fooled_by: A cache warmer, or a partner who uses your API.
    reason: Scraped pages
    action: watch
    method: GET
    status: 200
    referrer: "-"
    not: [web.agent, web.asset]
    distinct: target
    count: 150
    within: 10m
    fires:
      - '150x2s 203.0.113.1 "GET /products?page={n} HTTP/1.1" 200 "-" "python-requests/2.32.3"'
    quiet:
      - '200x1s 203.0.113.1 "GET /products/{n} HTTP/1.1" 200 "-" "GOOGLEBOT"'
      - '200x1s 203.0.113.1 "GET /products/{n} HTTP/2.0" 200 "https://shop.example/" "CHROME"'

  scraping-fast:
    catches: A client that follows links far faster than people read.
    fooled_by: Thousands of people behind one address.
    reason: Scraped pages at speed
    action: watch
    normalize: true
    method: GET
    status: 200
    not: [web.agent, web.asset, {referrer: "-"}]
    distinct: path
    count: 300
    within: 1m
    lateness: 10s
    fires:
      - '300x0s 203.0.113.1 "GET /products/{n} HTTP/2.0" 200 "https://shop.example/" "CHROME"'
    quiet:
      - '400x0s 203.0.113.1 "GET /images/{n}.webp HTTP/2.0" 200 "https://shop.example/" "CHROME"'

  campaign:
    catches: Many addresses with one outdated or unusual User-Agent that ask for programs or admin pages.
    fooled_by: An old app of your own that calls a PHP file over plain HTTP.
    reason: Probed as part of a campaign
    action: watch
    all: [web.script, web.unserved]
    any: [web.secret, web.backup, web.admin-page, web.program]
    per: user_agent
    distinct: client
    count: 10
    within: 1d
    fires:
      - '10x900s 198.18.{n}.7 "GET /about.php HTTP/1.1" 301 "-" "OLD"'
    quiet:
      - '50x9s 198.18.{n}.7 "GET /index.php HTTP/2.0" 301 "-" "CHROME"'

  fake-googlebot:
    catches: A client that calls itself Googlebot from outside Google's ranges. It needs the `googlebot` feed.
    fooled_by: An SEO tool, or a range that the feed does not have yet.
    reason: Posed as Googlebot
    action: watch
    user_agent: "*Googlebot*"
    not: {list: googlebot}
    count: 1
    expires: 1d
    fires:
      - '203.0.113.1 "GET / HTTP/1.1" 200 "-" "GOOGLEBOT"'
    quiet:
      - '192.0.2.1 "GET / HTTP/1.1" 200 "-" "GOOGLEBOT"'

  fake-bingbot:
    catches: A client that calls itself Bingbot from outside Bing's ranges. It needs the `bingbot` feed.
    fooled_by: An SEO tool, or a range that the feed does not have yet.
    reason: Posed as Bingbot
    action: watch
    user_agent: "*bingbot*"
    not: {list: bingbot}
    count: 1
    expires: 1d
    fires:
      - '203.0.113.1 "GET / HTTP/1.1" 200 "-" "Mozilla/5.0 (compatible; bingbot/2.0)"'
    quiet:
      - '192.0.2.1 "GET / HTTP/1.1" 200 "-" "Mozilla/5.0 (compatible; bingbot/2.0)"'

  fake-crawler:
    catches: A well-known crawler's name on logins, sign-ups or payments, which no crawler sends.
    fooled_by: A developer who tests the site under a crawler's name.
    reason: Logged in or paid under a crawler's name
    normalize: true
    user_agent: {regex: '(?i)googlebot|bingbot|applebot|duckduckbot|yandexbot|baiduspider'}
    any: [{form: [login, signup, payment]}, {method: POST, path: "*/xmlrpc.php"}]
    action: watch
    count: 1
    expires: 1d
    fires:
      - '203.0.113.1 "POST /login HTTP/1.1" 401 "-" "GOOGLEBOT"'
    quiet:
      - '203.0.113.1 "POST /api/products/search HTTP/1.1" 200 "-" "GOOGLEBOT"'
