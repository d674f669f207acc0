"""SQL that must agree with Spark, and SQL that must be refused. A bar or a line ends a case."""

#: Awkward values of each type: text, INT, BIGINT, DOUBLE, DECIMAL, TIMESTAMP, BOOLEAN and digits.
AWKWARD = r"""(VALUES
  (1, '/a_b%c\\d.php?q=1', 7, 1500L, 2.5D, 2.50, TIMESTAMP '2024-03-05 10:15:30.9', true, '12'),
  (2, '/aXb', -7, -25L, -2.5D, -0.05, TIMESTAMP '1969-12-31 23:59:59.5', false, '-007'),
  (3, '', 0, 0L, 0D, 0.00, TIMESTAMP '2024-12-30 00:00:00', true, '+0'),
  (4, ' É😀é\t. ', 2, 9007199254L, 1.005D, 99.99, TIMESTAMP '2024-01-31 23:59:59.000120', false, ' 3 '),
  (5, 'a.b..C\rBot/1.0', -1, 3L, 0.285D, -1.55, TIMESTAMP '2023-01-01 01:02:03', true, '10'),
  (6, 'é', 40, 1L, 1234567.891D, 0.50, TIMESTAMP '2024-02-29 12:00:00', NULL, '9'),
  (7, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
) AS awkward(id, s, i, b, f, d, t, yes, n)"""

EXPRESSIONS = r"""
s LIKE '%\_%' ¦ s LIKE '%\\_%' ¦ s LIKE '%\%%' ¦ s LIKE '%\\\\%' ¦ s LIKE '_' ¦ s NOT LIKE '/a\_b%'
s LIKE '%!_%' ESCAPE '!' ¦ s LIKE '%\\d%' ESCAPE '!' ¦ s NOT LIKE '%!%%' ESCAPE '!' ¦ i LIKE '-%'
s ILIKE '%BOT%' ¦ s ILIKE 'É' ¦ s ILIKE '/A\_%' ¦ n LIKE concat(i, '%') ¦ s LIKE '_É_é%' ¦ s LIKE '__' ESCAPE '!'
'_é' LIKE '\__' ¦ '_é' LIKE '\___' ¦ '😀_' LIKE '_\_' ¦ 'a\nb' LIKE 'a_b' ¦ 'é%' LIKE '%_\%'
'\d\f\Z\0\b\n\'\"\\\%' ¦ "it's" ¦ r'a\nb' ¦ '${x}' ¦ 1e3 ¦ .5 ¦ 0.050 ¦ 2147483648 ¦ -2147483648 ¦ NULL
s RLIKE '\\.php' ¦ s RLIKE '\.php' ¦ s RLIKE 'C.B' ¦ s RLIKE '(?i)bot|spider' ¦ s NOT RLIKE '^/a.*b$'
s REGEXP '\\s\\S' ¦ rlike(s, '[^\\sa-z/_-]{2,}') ¦ regexp_like(s, '^\\w*$') ¦ n RLIKE '\\b1\\d\\b' ¦ s RLIKE '[?&]q='
regexp_extract(s, '^/([^.?]+)') ¦ regexp_extract(s, '(x)?(\\w+?)\\.', 1) ¦ regexp_extract(s, '.+', 0)
regexp_replace(s, '\\d+', 'N') ¦ regexp_replace(s, '(\\w)\\.', '$1$0') ¦ regexp_replace(s, '^.', '') ¦ regexp_replace(s, '\\?.*$', '')
split(s, '\\.') ¦ split(s, '[/?]')[0] ¦ size(split(coalesce(s, ''), 'b')) ¦ element_at(split(s, '\\W+'), -1)
CAST(f AS INT) ¦ CAST(d AS INT) ¦ CAST(1.9 AS BIGINT) ¦ CAST(i / 2 AS INT) ¦ CAST(yes AS INT) ¦ CAST(n AS INT) ¦ i::long
CAST(f AS DECIMAL(12, 2)) ¦ CAST(d AS DECIMAL(5, 1)) ¦ CAST(f AS DECIMAL) ¦ CAST(d AS DOUBLE) ¦ CAST(i AS BOOLEAN) ¦ CAST(yes AS DOUBLE)
CAST(f AS STRING) ¦ CAST(d AS STRING) ¦ CAST(0.5 AS STRING) ¦ CAST(t AS STRING) ¦ CAST(yes AS STRING) ¦ CAST('1.25' AS DOUBLE) ¦ CAST('true' AS BOOLEAN)
CAST(t AS BIGINT) ¦ CAST(t AS DATE) ¦ CAST(b AS TIMESTAMP) ¦ CAST('2024-03-05T10:00:00+02:00' AS TIMESTAMP) ¦ CAST('2024-3-5 23:10' AS DATE)
try_cast(s AS INT) ¦ try_cast(n AS INT) ¦ try_cast('1.5' AS INT) ¦ try_cast('1e3' AS INT) ¦ try_cast(b AS INT) ¦ try_cast('\t5\n' AS BIGINT)
int(f) ¦ bigint(n) ¦ double(i) ¦ string(b) ¦ date(t) ¦ timestamp('2024-03-05') ¦ DATE '2024-03-05' ¦ TIMESTAMP '2024-03-05 10:00:00Z'
i + b ¦ i - f ¦ -i * 3 ¦ i / 2 ¦ b / 7 ¦ i % 3 ¦ mod(b, -4) ¦ i div 2 ¦ b / nullif(i, 0) ¦ 7 + 2 * 5 % 3 ¦ 9 div 2 * 2 ¦ 1 - 2 - 3 ¦ -d
0.1 + 0.2 ¦ d + i ¦ d * d ¦ d - 1 ¦ d * f ¦ d / 3 ¦ 1 / 3.0 ¦ b / 1024.0 ¦ 100.0 * i / nullif(b, 0) ¦ b * 1.0 / 7 / 3 * 100 ¦ i / nullif(d, 0)
round(f) ¦ round(f, 2) ¦ round(d, 1) ¦ round(d) ¦ round(i, 1) ¦ round(100.0 * b / 7, 2) ¦ round(b / 3e9, 4) ¦ round(d, 1) / 7 ¦ round(-0.001D, 1)
floor(f) ¦ ceil(f) ¦ ceiling(d) ¦ floor(i) ¦ floor(d) / 7 ¦ abs(i) ¦ abs(d) ¦ sqrt(abs(f)) ¦ pow(i, 2) ¦ power(2, i) ¦ ln(f) ¦ log10(b)
i = n ¦ n > 9 ¦ n > '9' ¦ i < d ¦ d = f ¦ i <=> b ¦ i IS DISTINCT FROM 7 ¦ i != 7 ¦ s < 'b' ¦ i BETWEEN -1 AND '2' ¦ i NOT IN (7, NULL) ¦ i IN ('7', '2')
t > '2024-03-05' ¦ t >= '2024-03-05T10:15' ¦ date(t) = '2024-03-05' ¦ t > DATE '2024-01-31' ¦ '2024-02-01' < date(t) ¦ n IN (12, 9)
yes AND i > 0 OR NOT yes ¦ yes IS TRUE ¦ yes IS NOT FALSE ¦ s IS NOT NULL ¦ isnull(s) ¦ isnotnull(i) ¦ NOT i = 7 ¦ i = 7 IS NULL
CASE WHEN yes THEN i WHEN i < 0 THEN d END ¦ CASE i WHEN 7 THEN 'a' ELSE s END ¦ if(yes, f, 1) ¦ if(i = 0, NULL, 1 / i)
coalesce(i, b, 0) ¦ nvl(s, '-') ¦ ifnull(d, 0) ¦ nullif(s, '') ¦ greatest(i, d, NULL) ¦ least(s, 'b')
length(s) ¦ char_length(i) ¦ len(s) ¦ lower(s) ¦ lcase(s) ¦ upper(n) ¦ ucase('éÿµя') ¦ trim(s) ¦ ltrim(s) ¦ rtrim(s) ¦ md5(s)
concat(s, i, yes) ¦ s || '-' || date(t) ¦ concat_ws('-', s, NULL, i) ¦ concat_ws(s, 'a', 'b') ¦ concat(round(f, 1), '%') ¦ repeat(s, i)
substring(s, i) ¦ substr(s, i, 3) ¦ substr(s, 2, i) ¦ substr(s, -3, 2) ¦ substr(s, 0, 2) ¦ left(s, i) ¦ right(s, i) ¦ substr(t, 1, 13)
lpad(s, i, 'é0') ¦ rpad(s, 3) ¦ replace(s, '.') ¦ replace(s, '', 'x') ¦ replace(s, 'b', n) ¦ instr(s, 'é') ¦ instr(s, '') ¦ locate('b', s)
contains(s, '_') ¦ startswith(s, '') ¦ endswith(s, 'b') ¦ split_part(s, '.', 2) ¦ split_part(s, '..', -1) ¦ split_part(s, '.', -9)
substring_index(s, '.', i) ¦ substring_index(s, '.', -2)
year(t) ¦ quarter(t) ¦ month(t) ¦ day(t) ¦ dayofmonth('2024-03-05') ¦ dayofyear(t) ¦ dayofweek(t) ¦ weekday(t) ¦ weekofyear(t)
hour(t) ¦ minute(t) ¦ second(t) ¦ extract(HOUR FROM t) ¦ date_part('week', t) ¦ date_trunc('HOUR', t) ¦ date_trunc('week', t) ¦ date_trunc('second', t)
date_add(t, i) ¦ date_sub('2024-03-05', 7) ¦ datediff(t, '2024-03-04') ¦ date(t) - 1 ¦ timestampdiff(MINUTE, t, TIMESTAMP '2024-03-05 10:00:00')
t - INTERVAL 1 DAY ¦ t + INTERVAL '90 minutes' ¦ t + INTERVAL '1' MONTH ¦ date(t) - INTERVAL 1 YEAR ¦ date(t) + INTERVAL 2 WEEKS ¦ date(t) - INTERVAL 7 DAYS
date_format(t, 'yyyy-MM-dd HH:00') ¦ date_format(t, "yy MMM MMMM E EEEE d H'T'mm:ss.SSS") ¦ to_date(t) ¦ to_date('05/Mar/2024', 'dd/MMM/yyyy')
to_timestamp('2024-03-05 10:00:00') ¦ to_timestamp('2024030510', 'yyyyMMddHH') ¦ to_timestamp(b) ¦ from_unixtime(b) ¦ from_unixtime(b, 'HH:mm')
unix_timestamp(t) ¦ unix_timestamp(date(t)) ¦ unix_timestamp('2024-03-05 10:00:00') ¦ to_unix_timestamp('2024-03-05', 'yyyy-MM-dd') ¦ unix_timestamp(t) / 7
unix_seconds(t) ¦ unix_micros(t) ¦ timestamp_seconds(b) ¦ timestamp_micros(b) ¦ from_unixtime(floor(unix_timestamp(t) / 300) * 300)
t < now() ¦ t < current_timestamp() - INTERVAL 1 HOUR ¦ date(t) < current_date() ¦ current_date <= current_timestamp ¦ unix_timestamp() > 0
"""

WINDOWS = """
row_number() OVER (ORDER BY i) ¦ rank() OVER (ORDER BY yes DESC) ¦ dense_rank() OVER (ORDER BY yes NULLS LAST) ¦ percent_rank() OVER (ORDER BY i)
ntile(3) OVER (ORDER BY i) ¦ lag(t) OVER (ORDER BY i) ¦ lead(b, 2, 0) OVER (ORDER BY i) ¦ first_value(s) OVER (ORDER BY i) ¦ last_value(s) OVER (ORDER BY i)
sum(i) OVER (ORDER BY yes) ¦ avg(i) OVER (ORDER BY i ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) ¦ count_if(yes) OVER (ORDER BY i)
count(*) OVER (ORDER BY t RANGE BETWEEN INTERVAL 40 DAYS PRECEDING AND CURRENT ROW) ¦ max(i) OVER (ORDER BY i ROWS UNBOUNDED PRECEDING) ¦ 100.0 * i / sum(i) OVER ()
"""

AGGREGATES = """
count(*) ¦ count(s) ¦ count(DISTINCT i, s) ¦ count_if(i > 0) ¦ count(*) FILTER (WHERE i > 0) ¦ sum(i) ¦ sum(d) ¦ sum(f) ¦ sum(i) / count(*)
avg(i) ¦ mean(f) ¦ avg(d) ¦ round(avg(if(i > 0, 1.0, 0)), 2) ¦ min(s) ¦ max(t) ¦ max(d) ¦ min_by(s, id) ¦ max_by(s, id) ¦ bool_and(i > 0) ¦ bool_or(i > 0)
median(i) ¦ percentile(i, 0.95) ¦ stddev(i) ¦ stddev_samp(f) ¦ stddev_pop(i) ¦ variance(i) ¦ var_samp(i) ¦ var_pop(i)
sort_array(collect_set(s)) ¦ size(collect_list(s)) ¦ array_join(sort_array(collect_list(n)), ', ') ¦ array_contains(collect_set(n), '12') ¦ sum(CASE WHEN i >= 0 THEN 1 ELSE 0 END)
"""

QUERIES = r"""
SELECT client, count(*), count(DISTINCT path), sum(bytes_sent), round(avg(status)), max(Status) + 1, percentile(status, 0.5) FROM requests GROUP BY client ORDER BY count(*) DESC, 1 LIMIT 4 OFFSET 1
SELECT 1, 'a', 1.50, status / 2, CAST(status AS STRING), CLIENT, hour(event_time), substr(path, 2), lower(path), unix_timestamp(event_time), to_date(event_time), date_trunc('hour', event_time), regexp_extract(path, '(.)'), coalesce(host, 'x'), split_part(path, '?', 1), date_format(event_time, 'HH'), from_unixtime(1), length(path), concat(dt, hr) FROM requests ORDER BY source_offset
SELECT upper(client) AS client, sum(bytes_sent) AS bytes_sent, bytes_sent + 0 AS c FROM requests WHERE hr = 23 GROUP BY client, bytes_sent HAVING client LIKE '%a%' AND sum(bytes_sent) > 0 ORDER BY client
SELECT minute(event_time) AS m, count(*) AS n, n * 2 AS twice, sum(status) AS status FROM requests GROUP BY m HAVING n > 1 AND status > 401 ORDER BY -status, m
SELECT CAST(hr AS INT) / status AS h, lower(path) AS p, count(*) AS n FROM requests r GROUP BY ALL ORDER BY 1, 2
SELECT DISTINCT -source_offset % 3 AS source_offset FROM iprecords ORDER BY source_offset
WITH hits(who, n) AS (SELECT client, count(*) FROM requests GROUP BY 1) SELECT *, h.* FROM hits h LEFT JOIN fraud_hits f ON f.client = h.who WHERE n >= (SELECT min(n) FROM hits) ORDER BY hits, who
SELECT * FROM fraud_hits FULL JOIN (SELECT client, count(*) AS n FROM offenders GROUP BY client) USING (client) ORDER BY client
SELECT DISTINCT client FROM requests r LEFT ANTI JOIN fraudips f ON r.client = f.client ORDER BY 1
SELECT count(*) FROM requests r, fraud_rate WHERE EXISTS (SELECT 1 FROM offenders o WHERE o.client = r.client) AND client NOT IN (SELECT client FROM fraudips)
SELECT client, 1 AS n FROM offenders UNION SELECT client, 2.5 FROM fraudips EXCEPT SELECT '::1', 2.5 INTERSECT SELECT '::1', 2.5 UNION ALL (SELECT NULL, 0 LIMIT 1) ORDER BY client, n
SELECT count(*) AS n, count_if(true) AS c, sum(1) AS s, collect_set(client) AS l FROM overrides
SHOW TABLES
""".strip().splitlines()

#: Spark fails on some of these, and on the others DuckDB might differ.
REFUSED = r"""
s LIKE 'a\\b' ¦ s LIKE s ¦ 'a''b' ¦ '\u0041' ¦ s RLIKE 'a(?=b)' ¦ s RLIKE '[a-z&&[^b]]' ¦ s RLIKE '[[:alpha:]]' ¦ s RLIKE 'a++' ¦ s RLIKE s
'a\n' RLIKE 'a$' ¦ s RLIKE '\\bé' ¦ s RLIKE '(?i)é' ¦ regexp_replace(s, 'x*', '-') ¦ regexp_extract(s, 'a') ¦ split(s, '') ¦ split(s, '/')[5]
1 / i ¦ b % i ¦ d / 0 ¦ 2147483647 + i ¦ CAST(b AS INT) ¦ CAST('1.5' AS INT) ¦ CAST(s AS DATE) ¦ CAST(1e10 AS STRING) ¦ CAST(f AS FLOAT) ¦ CAST('24:00' AS TIMESTAMP)
n + 1 ¦ coalesce(n, 1) ¦ i = '7.4' ¦ yes = 1 ¦ t - t ¦ 1 || 2 + 3 ¦ round(i, -1) ¦ upper('ß') ¦ lower('İ') ¦ sum(n) ¦ INTERVAL 1 DAY
unix_timestamp('2024-03-05') ¦ date_format(t, 'YYYY') ¦ date_trunc('decade', t) ¦ extract(SECOND FROM t) ¦ from_unixtime(1709632800000)
split('aab', '^a') ¦ s RLIKE '$a' ¦ md5(i) ¦ date_add(t, b) ¦ hash(s) ¦ approx_count_distinct(s) ¦ strpos(s, 'a') ¦ locate('a', s, 3) ¦ lag(s) IGNORE NULLS OVER (ORDER BY id) ¦ nothing
"""

REFUSED_QUERIES = """
SELECT rank() OVER (ORDER BY dt) FROM requests
SELECT dt, sum(status) AS status FROM requests GROUP BY dt ORDER BY sum(status)
SELECT * FROM requests TABLESAMPLE (50 PERCENT)
SELECT * FROM requests LIMIT 10 PERCENT
SELECT dt, count(*) FROM requests GROUP BY ROLLUP (dt)
SELECT client FROM requests NATURAL JOIN offenders
SELECT client FROM requests JOIN offenders ON true
SELECT client FROM requests GROUP BY path
SELECT * FROM read_csv('rules.yaml')
SELECT * FROM other.requests
DROP TABLE requests
SELECT (
""".strip().splitlines()


def cases(text):
    return [case for line in text.strip().splitlines() for case in line.split(" ¦ ")]
