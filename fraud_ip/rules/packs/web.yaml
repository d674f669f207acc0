# The web pack. docs/rules.md says how to use and tune it.
#
# A page or a message elsewhere can make a browser, a crawler or a link preview request any URL of
# ours, with or without a referrer. It cannot change their User-Agent. So a single request blocks
# only a `script`, and the same request from anybody else is at most watched.
#
# A sample is a log line without its time. `20x3s` sends it 20 times, 3 s apart, with {n} counting
# from 1. CHROME, OLD and GOOGLEBOT stand for a current browser, an outdated one and the crawler.

paths:
  login:
    [/login, /login/, /signin, /sign-in, /login.php, /session, /sessions, "*/wp-login.php",
     "/*/login", "/*/login/", "/*/signin", "/*/sign-in", "/*/sign_in", /customer/account/loginpost/]
  signup:
    [/register, /register/, /signup, /signup/, /sign-up, "/*/register", "/*/register/",
     "/*/signup", "/*/signup/", "/*/sign-up", /customer/account/createpost/]
  payment:
    [/pay, /payment, /payments, /checkout, /checkout/, "*/checkout/pay", "*/checkout/payment",
     /api/checkout, /api/payment, /api/payments, "*/payment-information", "*/wc/store/v1/checkout"]
  comment:
    ["*/wp-comments-post.php", "*/comment", "*/comments", "*/reviews", /contact, /contact/]

filters:
  # Who is asking.
  - &browser  # no older than what Windows 7 and iOS 12 can run
    user_agent: {regex: '(Chrome|Chromium|CriOS|Firefox|FxiOS)/\d{3}|AppleWebKit/6(0[5-9]|[1-9])'}
  - &agent  # fetches what others name, or is an app, a monitor or a package manager
    user_agent:
      regex:
        - '(?i)bot|spider|crawl|slurp|archiv|preview|fetch|proxy|embed|link|\+https?:|google|bing'
        - '(?i)facebook|whatsapp|slack|discord|telegram|skype|mastodon|outlook|office|mail|writer'
        - '(?i)feed|rss|reader|podcast|wordpress|jetpack|wp-|cfnetwork|dalvik|okhttp|dart|alamofire'
        - '(?i)monitor|uptime|health|check|probe|pingdom|valid|cloudflare|cloudfront|fastly|akamai'
        - '(?i)maven|gradle|ivy|npm|yarn|\bpip/|\buv/|conda|composer|cargo|nuget|bundler|rubygems'
        - '(?i)\bapt\b|dnf|yum|pacman|homebrew|chef|puppet|ansible|docker|artifactory|nexus'
  - &well_known  # not to be blocked even for many requests, since a page of links can cause them
    user_agent:
      regex:
        - '(?i)google|bingbot|bingpreview|applebot|duckduck|yandex|baiduspider|facebook|twitterbot'
        - '(?i)linkedinbot|slack|discord|telegram|whatsapp|pinterest'
  - &nameless {user_agent: "-"}
  - &pretender  # says that it is a browser, but an outdated one that came from no page
    user_agent: "Mozilla/*"
    referrer: "-"
    not: [*browser, *agent]
  - &tool
    user_agent: "*"
    not: [{user_agent: ["Mozilla/*", "Opera/*"]}, *agent]
  - &script {any: [*nameless, *pretender, *tool]}

  # What came of it. 401 and 429 are left out: they are what our own tools meet.
  - &missing {status: [400, 403-406, 409-428]}
  - &unserved {status: [301-303, 307-308, 4xx, 5xx]}
  - &failed_login
    any: [{status: [400, 401, 403, 422, 429]}, {status: 200, path: "*/wp-login.php"}]

  # What was asked for.
  - &secret
    path:
      regex:
        - '/\.(env|git|svn|hg|aws|ssh|docker|vscode|idea|kube|ds_store)([./_-]|$)'
        - '/\.(bash_history|bashrc|htpasswd|htaccess|npmrc|netrc|ftpconfig|s3cfg|gitconfig)$'
        - '/(wp-config|config|configuration|settings|database|db)\.(php|inc)[._~-]'
        - '^(/[^/]+)?/(wp-config\.php|web\.config|id_rsa|wallet\.dat|sftp-config\.json)$'
        - '^(/[^/]+)?/(credentials|secrets?|passwords?|docker-compose)\.(txt|json|ya?ml)$'
  - &backup
    path:
      regex:
        - '^(/[^/]+)?/[^/]+\.(sql(\.\w+)*|bak|old|orig|save|swp|mdb)$'
        - '^/(back|backups?|bak|old|restore|dumps?|temp|tmp)/[^/]+\.(zip|rar|7z|tar|t?gz|bz2)$'
        - '^/(\w*backup\w*|bak|www|wwwroot|web|website|site|public_html|htdocs|html|root|db|dump|database|old)\.(zip|rar|7z|tar|t?gz|tar\.\w+)$'
  - &admin_page
    path:
      regex:
        - '/(wp-login\.php|xmlrpc\.php|wlwmanifest\.xml|wp-admin/?|wp-includes/?)$'
        - '/(phpmyadmin[\d._-]*|pma|myadmin|adminer|phpinfo|elfinder|fckeditor)(/|\.php$|$)'
        - '^(/[^/]+)?/(admin|administrator|manager)(/?$|/[^?]*\.(php|aspx?|jsp|txt)$|\.php$|/html$)'
        - '^/(actuator|solr|geoserver|jenkins|jmx-console|druid|telescope|_ignition|_profiler)(/|$)'
        - '^/(hnap1|boaform|goform|gponform|remote/login|dana-na|v2/_catalog|\+cscoe\+)(/|$)'
        - '/(shell|cmd|webshell|wso|alfa|c99|r57|eval-stdin|vuln|setup-config)\.(php|aspx?|jsp)$'
  - &probe {any: [*secret, *backup, *admin_page]}
  - &server_script {path: {regex: '\.(php\d?|phtml|aspx?|ashx|jsp|cgi|pl|cfm)$'}}
  - &cms_internals
    path: {regex: '/wp-(includes|content|admin/(css|js|images|includes|maint))/(.*(\.php|/))?$'}
  - &payload
    any:
      - path: {regex: '\.\.[/\\;]|%2e%2e|\x00|\$\{(jndi|env|lower|\(?#)|<\?php'}
      - query:
          regex:
            - '(\.\.[/\\]){2}|=/etc/passwd|php://(input|filter)|auto_prepend_file|<\?php|\$\{jndi'
            - 'union(\s|/\*.*?\*/)+(all(\s|/\*.*?\*/)+)?select\b|information_schema\.|waitfor delay'
            - '\b(sleep|benchmark|extractvalue|updatexml)\(\s*\d|[''"]\s*(or|and)\s+[''"]?\d+[''"]?\s*='
            - '\b(shell_exec|call_user_func\w*|invokefunction|base64_decode|phpinfo|eval)\s*[(&]'
            - '[;|`]\s*(wget|curl|chmod|nc|bash|sh)\s|<script|\bon(error|load)\s*='
  - &answered_search {status: 2xx, query: {regex: '(^|&)(q|s|k|query|search\w*|term|keywords?)='}}
  - &asset {path: {regex: '\.(css|m?js|map|png|jpe?g|gif|webp|avif|svg|ico|woff2?|ttf|eot|mp4|ts|m4s)$'}}

thresholds:
  probe:
    catches: A script that asks for secrets, backups or admin pages that are not there.
    fooled_by: A scanner of your own, or an infected machine that shares a customer's address.
    reason: Probed for secrets, backups or admin pages
    normalize: true
    all: *script
    any:
      - {all: [*missing, *probe]}
      - {all: [*unserved, *secret]}
      - {all: [*nameless, *unserved, *backup], not: {status: 401}}
      - {path: [/.env, /.git/config, /.git/head, /.aws/credentials]}
    count: 1
    expires: 4h
    repeat: 2
    fires:
      - '203.0.113.1 "GET /.env HTTP/1.1" 200 "-" "python-requests/2.32.3"'
      - '203.0.113.1 "GET //app/.%67it/HEAD HTTP/1.1" 301 "-" "OLD"'
      - '203.0.113.1 "HEAD /backup/shop.tar.gz HTTP/1.1" 301 "-" "-"'
      - '203.0.113.1 "GET /phpMyAdmin/index.php HTTP/1.1" 404 "-" "curl/8.5.0"'
    quiet:
      - '203.0.113.1 "GET /.env HTTP/2.0" 404 "https://prank.example/" "CHROME"'
      - '203.0.113.1 "GET /.env HTTP/2.0" 404 "-" "CHROME"'
      - '203.0.113.1 "GET /.env HTTP/1.1" 404 "https://prank.example/" "OLD"'
      - '203.0.113.1 "GET /.git/config HTTP/1.1" 404 "-" "GOOGLEBOT"'
      - '203.0.113.1 "GET /.env HTTP/1.1" 404'
      - '203.0.113.1 "GET /backups/shop.sql.gz HTTP/1.1" 401 "-" "Wget/1.21.4"'
      - '203.0.113.1 "GET /shop/raw/main/.env.example HTTP/1.1" 200 "-" "curl/8.5.0"'

  probe-sweep:
    catches: Many probes for secrets or admin pages from one client, whatever it says that it is.
    fooled_by: A page elsewhere that loads ten such URLs of yours and hides its referrer.
    reason: Probed for many secrets, backups or admin pages
    normalize: true
    referrer: "-"
    all: [*missing, *probe]
    not: *well_known
    distinct: path
    count: 10
    within: 10m
    expires: 4h
    repeat: 2
    fires:
      - '10x2s 203.0.113.1 "GET /site{n}/.env HTTP/1.1" 404 "-" "CHROME"'
    quiet:
      - '50x1s 203.0.113.1 "GET /site{n}/.env HTTP/2.0" 404 "https://prank.example/" "CHROME"'
      - '50x1s 203.0.113.1 "GET /site{n}/.env HTTP/1.1" 404 "-" "GOOGLEBOT"'
      - '50x1s 203.0.113.1 "GET /wp-admin/ HTTP/2.0" 404 "-" "CHROME"'

  probe-hint:
    catches: One probe for a secret or an admin page from what may be a browser or a crawler, or one that was redirected.
    fooled_by: A curious visitor, or a link that somebody planted.
    reason: Asked for a secret, a backup or an admin page
    action: watch
    normalize: true
    any:
      - {all: *missing, any: [*secret, *backup], not: *script}
      - {all: [*missing, *admin_page], not: [*script, *well_known]}
      - {status: [301, 308], any: [*secret, *backup], not: *nameless}
      - {status: 404, path: [/user/register, "/node/add*"], not: [*browser, *well_known]}
    count: 1
    fires:
      - '203.0.113.1 "GET /.env HTTP/2.0" 404 "https://prank.example/" "CHROME"'
      - '203.0.113.1 "GET /www.zip HTTP/1.1" 301 "-" "curl/8.5.0"'
      - '203.0.113.1 "GET /.git/config HTTP/1.1" 404 "-" "GOOGLEBOT"'
    quiet:
      - '203.0.113.1 "GET /wp-admin/ HTTP/2.0" 302 "-" "CHROME"'
      - '203.0.113.1 "GET /blog/how-to-secure-phpmyadmin HTTP/2.0" 404 "-" "CHROME"'

  backdoor:
    catches: A script that looks inside WordPress's own folders, where web shells are left.
    fooled_by: A tool of your own that calls a plug-in's file directly, and is refused.
    reason: Looked for a backdoor
    normalize: true
    method: [GET, HEAD]
    all: [*script, *cms_internals]
    any: [*unserved, {path: ["*/wp-includes/*", "*/", "*/index.php"]}]
    count: 1
    expires: 4h
    repeat: 2
    fires:
      - '203.0.113.1 "GET /wp-content/plugins/gallery/up.php HTTP/1.1" 404 "-" "OLD"'
      - '203.0.113.1 "GET /wp-includes/fonts/ HTTP/1.1" 200 "-" "Go-http-client/1.1"'
    quiet:
      - '203.0.113.1 "GET /wp-content/uploads/2024/cat.png HTTP/1.1" 404 "-" "curl/8.5.0"'
      - '203.0.113.1 "GET /wp-content/plugins/shop/stock.php HTTP/1.1" 200 "-" "curl/8.5.0"'
      - '203.0.113.1 "GET /wp-includes/js/tinymce/wp-tinymce.php HTTP/2.0" 200 "-" "CHROME"'

  missing-script:
    catches: A request for a PHP, ASP or JSP file that is not there, by anything but a browser or a crawler.
    fooled_by: An old link, or an integration that still calls a page that you removed.
    reason: Asked for a program that is not there
    action: watch
    normalize: true
    all: [*missing, *server_script]
    any: [{method: POST}, {not: *agent}]
    not: [*browser, *probe]
    count: 1
    fires:
      - '203.0.113.1 "GET /x1.php HTTP/1.1" 404 "-" "OLD"'
    quiet:
      - '203.0.113.1 "GET /rss.php HTTP/1.1" 404 "-" "FreshRSS/1.24"'
      - '203.0.113.1 "GET /product.php?id=4 HTTP/2.0" 404 "https://forum.example/" "CHROME"'

  guessing-paths:
    catches: A client that tries many pages that are not there.
    fooled_by: A link checker that does not say so, or a site that has just lost many pages.
    reason: Tried many pages that are not there
    action: watch
    status: 404
    referrer: "-"
    not: [*agent, *asset, {path: ["*/@v/*", "*/@latest", "*.pom", "*.jar", "*.sha1", "*.whl"]}]
    distinct: path
    count: 40
    within: 5m
    fires:
      - '40x1s 203.0.113.1 "GET /word{n} HTTP/1.1" 404 "-" "CHROME"'
    quiet:
      - '99x1s 203.0.113.1 "GET /repo/lib{n}/index HTTP/1.1" 404 "-" "Apache-Maven/3.9.6"'
      - '99x1s 203.0.113.1 "GET /icons/{n}.png HTTP/2.0" 404 "-" "CHROME"'

  exploit:
    catches: A script that sends path traversal, SQL, code or shell commands in its URL.
    fooled_by: A penetration test that you ordered, or an API that takes SQL in its query string.
    reason: Tried an exploit
    normalize: true
    all: [*script, *payload]
    not: *answered_search
    count: 1
    expires: 12h
    repeat: 2
    fires:
      - '203.0.113.1 "GET /item?id=1%27+UNION/**/SELECT+1,2-- HTTP/1.1" 200 "-" "OLD"'
      - '203.0.113.1 "GET /cgi-bin/.%2e/.%2e/bin/sh HTTP/1.1" 400 "-" "-"'
      - '203.0.113.1 "GET /?page=../../../etc/passwd HTTP/1.1" 200 "-" "curl/8.5.0"'
    quiet:
      - '203.0.113.1 "GET /search?q=union+select+tutorial HTTP/1.1" 200 "-" "curl/8.5.0"'
      - '203.0.113.1 "GET /blog/union-select-and-etc-passwd HTTP/1.1" 200 "-" "curl/8.5.0"'
      - '203.0.113.1 "GET /?page=../../../etc/passwd HTTP/2.0" 404 "-" "CHROME"'

  exploit-sweep:
    catches: Many different exploits from one client, whatever it says that it is.
    fooled_by: A page elsewhere that loads fifteen such URLs of yours and hides its referrer.
    reason: Tried many exploits
    normalize: true
    referrer: "-"
    all: *payload
    not: [*well_known, *answered_search]
    distinct: target
    count: 15
    within: 10m
    expires: 4h
    repeat: 2
    fires:
      - '15x1s 203.0.113.1 "GET /item?id=1+AND+SLEEP({n}) HTTP/1.1" 200 "-" "CHROME"'
    quiet:
      - '30x9s 203.0.113.1 "GET /search?q=sleep({n}) HTTP/2.0" 200 "-" "CHROME"'

  exploit-hint:
    catches: One exploit that was refused, from what may be a browser or a crawler.
    fooled_by: A link that somebody planted, or a search that your firewall mistook.
    reason: Sent what looks like an exploit
    action: watch
    normalize: true
    status: [4xx, 5xx]
    all: *payload
    not: *script
    count: 1
    fires:
      - '203.0.113.1 "GET /?page=../../../etc/passwd HTTP/2.0" 404 "-" "CHROME"'
    quiet:
      - '203.0.113.1 "GET /search?q=%3Cscript%3E+tag HTTP/2.0" 200 "-" "CHROME"'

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
    all: *script
    target: ["http://*", "https://*"]
    count: 1
    fires:
      - '203.0.113.1 "GET http://judge.example/env HTTP/1.1" 404 "-" "Go-http-client/1.1"'
    quiet:
      - '203.0.113.1 "GET https://shop.example/gone HTTP/2.0" 404 "-" "curl/8.5.0"'

  login:
    catches: Fast password guessing from one address.
    fooled_by: An app that retries a wrong password every few seconds.
    reason: Guessed passwords
    normalize: true
    method: POST
    path: $login
    share: {all: *failed_login, called: failed, at_least: 90%}
    count: 20
    within: 5m
    lateness: 5s
    repeat: 2
    fires:
      - '20x2s 203.0.113.1 "POST /login HTTP/1.1" 401 "https://shop.example/login" "CHROME"'
      - '20x2s 203.0.113.1 "POST //WP-login.php HTTP/1.1" 200 "-" "CHROME"'
    quiet:
      - '8x9s 203.0.113.1 "POST /login HTTP/2.0" 401 "https://shop.example/login" "CHROME"'
      - '99x1s 203.0.113.1 "POST /oauth/token HTTP/2.0" 401 "-" "okhttp/4.12.0"'
      - - '30x9s 203.0.113.1 "POST /login HTTP/2.0" 401 "https://shop.example/login" "CHROME"'
        - '90x3s 203.0.113.1 "POST /login HTTP/2.0" 302 "https://shop.example/login" "CHROME"'

  login-slow:
    catches: Password guessing that stays under the fast rule.
    fooled_by: A device that tries an old password all day.
    reason: Guessed passwords slowly
    normalize: true
    method: POST
    path: $login
    share: {all: *failed_login, called: failed, at_least: 95%}
    count: 40
    within: 12h
    lateness: 5s
    expires: 4h
    repeat: 2
    fires:
      - '40x600s 203.0.113.1 "POST /login HTTP/1.1" 401 "-" "CHROME"'
    quiet:
      - '15x600s 203.0.113.1 "POST /login HTTP/2.0" 401 "https://shop.example/login" "CHROME"'

  login-network:
    catches: Password guessing that is spread over a /24 or /48. Only those who failed are blocked.
    fooled_by: A login that fails for everybody, or a customer who mistypes inside that network.
    reason: Guessed passwords together with its network
    normalize: true
    method: POST
    path: $login
    per: network
    distinct: client
    share: {all: *failed_login, called: failed, at_least: 90%, spare_others: true}
    count: 20
    within: 1h
    lateness: 5s
    repeat: 2
    fires:
      - '20x60s 203.0.113.{n} "POST /login HTTP/1.1" 401 "-" "CHROME"'
    quiet:
      - - '40x60s 203.0.113.{n} "POST /login HTTP/2.0" 401 "https://shop.example/login" "CHROME"'
        - '80x30s 203.0.113.{n} "POST /login HTTP/2.0" 302 "https://shop.example/login" "CHROME"'

  login-campaign:
    catches: Failed logins from many addresses with one User-Agent, and hardly a success.
    fooled_by: A release of your app that cannot log in.
    reason: Guessed passwords as part of a campaign
    action: watch
    normalize: true
    method: POST
    path: $login
    per: user_agent
    distinct: client
    share: {all: *failed_login, called: failed, at_least: 85%, spare_others: true}
    count: 30
    within: 30m
    lateness: 5s
    fires:
      - '30x9s 198.18.{n}.7 "POST /login HTTP/1.1" 401 "-" "CHROME"'
    quiet:
      - - '40x9s 198.18.{n}.7 "POST /login HTTP/2.0" 401 "https://shop.example/login" "CHROME"'
        - '90x4s 198.18.{n}.7 "POST /login HTTP/2.0" 302 "https://shop.example/login" "CHROME"'

  login-volume:
    catches: Very many logins from one address, on a site that answers a wrong password with 200.
    fooled_by: A large office, if a right password gets 200 too.
    reason: Sent very many logins
    action: watch
    normalize: true
    method: POST
    path: $login
    share: {status: 200, at_least: 95%}
    count: 60
    within: 5m
    lateness: 5s
    fires:
      - '60x2s 203.0.113.1 "POST /login HTTP/1.1" 200 "-" "CHROME"'
    quiet:
      - '99x1s 203.0.113.1 "POST /login HTTP/2.0" 302 "https://shop.example/login" "CHROME"'

  wordpress-login:
    catches: A script that sends a password to WordPress and does not get in.
    fooled_by: An administrator with an outdated browser that hides referrers, who mistypes.
    reason: Tried a WordPress password with a script
    normalize: true
    method: POST
    any:
      - {path: "*/wp-login.php", all: *script, not: {status: 302}}
      - {path: "*/xmlrpc.php", any: [*pretender, *nameless]}
    count: 1
    expires: 4h
    repeat: 2
    fires:
      - '203.0.113.1 "POST /xmlrpc.php HTTP/1.1" 200 "-" "OLD"'
      - '203.0.113.1 "POST /blog/wp-login.php HTTP/1.1" 200 "-" "python-requests/2.32.3"'
    quiet:
      - '203.0.113.1 "POST /xmlrpc.php HTTP/1.1" 200 "-" "Jetpack by WordPress.com"'
      - '203.0.113.1 "POST /xmlrpc.php HTTP/1.1" 200 "-" "Python-xmlrpc/3.12"'
      - '203.0.113.1 "POST /wp-login.php HTTP/1.1" 200 "https://shop.example/wp-login.php" "OLD"'

  wordpress-xmlrpc:
    catches: Many calls of xmlrpc.php, which takes passwords and which no browser needs.
    fooled_by: A page elsewhere that posts there twenty times and hides its referrer.
    reason: Guessed WordPress passwords through XML-RPC
    normalize: true
    method: POST
    referrer: "-"
    all: *browser
    path: "*/xmlrpc.php"
    count: 20
    within: 1h
    expires: 4h
    repeat: 2
    fires:
      - '20x30s 203.0.113.1 "POST //xmlrpc.php HTTP/1.1" 200 "-" "CHROME"'
    quiet:
      - '99x1s 203.0.113.1 "POST /xmlrpc.php HTTP/1.1" 200 "-" "wp-android/25.1"'

  wordpress-hint:
    catches: A script that opens WordPress's login or lists its users, or a browser that calls xmlrpc.php.
    fooled_by: A monitor that does not say so.
    reason: Looked at WordPress's login or users
    action: watch
    normalize: true
    any:
      - all: *script
        not: *missing
        any:
          - {method: [GET, HEAD], path: ["*/wp-login.php", "*/wp-admin/", "*/wp-json/wp/v2/users*"]}
          - {query: {regex: '^author=\d+$'}}
      - {method: POST, all: *browser, path: "*/xmlrpc.php"}
    count: 1
    fires:
      - '203.0.113.1 "GET /wp-login.php HTTP/1.1" 200 "-" "python-requests/2.32.3"'
      - '203.0.113.1 "GET /?author=1 HTTP/1.1" 301 "-" "OLD"'
    quiet:
      - '203.0.113.1 "GET /wp-login.php HTTP/2.0" 200 "-" "CHROME"'
      - '203.0.113.1 "POST /wp-admin/admin-ajax.php HTTP/1.1" 401 "-" "WordPress/6.7; https://shop.example"'

  card-testing:
    catches: Many payments from one address, nearly all declined.
    fooled_by: A customer who tries a declined card a dozen times in half an hour.
    reason: Tested cards
    normalize: true
    method: POST
    path: $payment
    share: {status: [400, 402, 422], called: declined, at_least: 85%}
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

  card-testing-network:
    catches: Declined payments from many addresses of one network.
    fooled_by: A payment service that declines everybody.
    reason: Tested cards together with its network
    action: watch
    normalize: true
    method: POST
    path: $payment
    per: network
    distinct: client
    share: {status: [400, 402, 422], called: declined, at_least: 85%, spare_others: true}
    count: 10
    within: 1h
    lateness: 5s
    fires:
      - '10x60s 203.0.113.{n} "POST /checkout/payment HTTP/1.1" 402 "-" "CHROME"'
    quiet:
      - '40x60s 203.0.113.{n} "POST /checkout/payment HTTP/2.0" 200 "https://shop.example/" "CHROME"'

  form-spam:
    catches: Sign-ups or comments, one after the other, that come from no page.
    fooled_by: An office on a site that turns referrers off.
    reason: Sent sign-ups or comments without opening the form
    normalize: true
    method: POST
    referrer: "-"
    path: [$signup, $comment]
    user_agent: "Mozilla/*"
    count: 20
    within: 10m
    repeat: 2
    fires:
      - '20x5s 203.0.113.1 "POST /register HTTP/1.1" 302 "-" "CHROME"'
      - '20x5s 203.0.113.1 "POST /wp-comments-post.php HTTP/1.1" 302 "-" "OLD"'
    quiet:
      - '40x5s 203.0.113.1 "POST /register HTTP/2.0" 302 "https://shop.example/register" "CHROME"'
      - '99x1s 203.0.113.1 "POST /api/issues/{n}/comments HTTP/1.1" 201 "-" "python-requests/2.32.3"'

  form-volume:
    catches: Many sign-ups or comments from one address.
    fooled_by: A class that signs up together, or an integration that posts comments.
    reason: Sent many sign-ups or comments
    action: watch
    normalize: true
    method: POST
    path: [$signup, $comment]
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
    not: [*agent, *asset]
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
    method: GET
    status: 200
    not: [*agent, *asset, {referrer: "-"}]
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
    normalize: true
    all: [*script, *unserved]
    any: [*probe, *server_script]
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
    method: POST
    user_agent: {regex: '(?i)googlebot|bingbot|applebot|duckduckbot|yandexbot|baiduspider'}
    path: [$login, $signup, $payment, "*/xmlrpc.php"]
    action: watch
    count: 1
    expires: 1d
    fires:
      - '203.0.113.1 "POST /login HTTP/1.1" 401 "-" "GOOGLEBOT"'
    quiet:
      - '203.0.113.1 "POST /api/products/search HTTP/1.1" 200 "-" "GOOGLEBOT"'
