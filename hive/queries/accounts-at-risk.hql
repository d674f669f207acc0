-- Logins that may have taken an account, until somebody marks it.
-- Each is the account's first from its network. During stuffing, two kinds are taken for customers:
-- the account's own browser at an address that others have logged in from, as on a carrier's
-- network; and a client that had asked for more pages than nine in ten of those that only failed.
-- In Hive, it needs a tez.counters.max above Hadoop's default of 120, such as 1200.
WITH `successes` AS (
  SELECT `name`, `account`, `client`, `offender`, `event`, `event_time`, `dt`,
    row_number() OVER (
      PARTITION BY `name`, `network` ORDER BY `event_time`, `source_id`, `source_offset`
    ) AS `place`,
    min(`event_time`) OVER (PARTITION BY `name`, `user_agent`) AS `browser_since`,
    min(`event_time`) OVER (PARTITION BY `offender`) AS `address_since`
  FROM (SELECT *, lower(`account`) AS `name` FROM `events`) `named`
  WHERE `outcome` = 'success' AND `account` IS NOT NULL AND `event_time` IS NOT NULL
), `firsts` AS (
  SELECT * FROM `successes`
  WHERE `place` = 1 AND `event` RLIKE '(?i)^(user[._ -]?)?(log(ged)?[._ -]?[io]n|sign(ed)?[._ -]?in|authenticat(e|ion))$'
), `stopped` AS (
  SELECT * FROM `offenders` WHERE coalesce(`action`, 'block') <> 'watch'
), `during` AS (
  SELECT `id`, `client`, `dt`, min(`event_time`) AS `came`,
    count(CASE WHEN `outcome` = 'success' THEN 1 END) AS `successes`
  FROM (SELECT `client`, `host` AS `site`, `event_time`, `outcome`, `dt` FROM `events`) `tries`
  CROSS JOIN (SELECT `id`, `kind`, `host`, `started_at`, `ended_at` FROM `incidents`) `waves`
  WHERE `kind` = 'stuffing' AND `event_time` >= `started_at` AND coalesce(`site` = `host`, true)
    AND (`ended_at` IS NULL OR `event_time` < `ended_at` + INTERVAL '1' MINUTE)
  GROUP BY `id`, `client`, `dt`
), `browsing` AS (
  SELECT `id`, `during`.`client`, `during`.`dt`, `successes`, count(CASE
    WHEN `event_time` < `came` AND `event_time` + INTERVAL '1' HOUR > `came` THEN 1 END) AS `pages`
  FROM `during` LEFT JOIN (
    SELECT `client`, `event_time`, `dt` FROM `requests` WHERE `method` = 'GET'
  ) `gets` ON `during`.`client` = `gets`.`client` AND `during`.`dt` = `gets`.`dt`
  GROUP BY `id`, `during`.`client`, `during`.`dt`, `successes`
), `like_the_wave` AS (
  SELECT `browsing`.`id` AS `wave`, `client` AS `address`, `dt` AS `day`
  FROM `browsing` LEFT JOIN (
    SELECT `id`, percentile(`pages`, 0.9) AS `most` FROM `browsing` WHERE `successes` = 0 GROUP BY `id`
  ) `failing` ON `browsing`.`id` = `failing`.`id`
  WHERE `successes` > 0 AND coalesce(CAST(`pages` AS DOUBLE) <= `most`, true)
), `doubts` AS (
  SELECT `name`, `account`, `firsts`.`client`, `firsts`.`event_time`, 1 AS `weight`,
    concat('Logged in from an offender against ', `rule`) AS `reason`
  FROM `firsts` JOIN `stopped` ON `firsts`.`offender` = `stopped`.`client`
  WHERE `firsts`.`event_time` + INTERVAL '12' HOUR > `stopped`.`event_time`
    AND `firsts`.`event_time` < `expires_at`
    AND NOT (coalesce(`action`, '') = 'challenge' AND `rule` LIKE 'web.%'
      AND `address_since` + INTERVAL '24' HOUR < `firsts`.`event_time`)
  UNION ALL
  SELECT `name`, `account`, `firsts`.`client`, `firsts`.`event_time`, 2 AS `weight`,
    concat('Logged in from a new network while the account was under attack (', `rule`, ')') AS `reason`
  FROM `firsts` JOIN `stopped` ON `name` = `group_key`
  WHERE `firsts`.`event_time` + INTERVAL '1' HOUR > `stopped`.`event_time`
    AND `firsts`.`event_time` < `expires_at`
  UNION ALL
  SELECT `name`, `account`, `client`, `event_time`, 3 AS `weight`,
    concat('Logged in from a new network', if(`browser_since` < `started_at`, '', ' and browser'),
      ' during credential stuffing') AS `reason`
  FROM `firsts`
  JOIN `like_the_wave` ON `client` = `address` AND `firsts`.`dt` = `day`
  JOIN `incidents` ON `id` = `wave`
  WHERE `event_time` >= `started_at`
    AND (`ended_at` IS NULL OR `event_time` < `ended_at` + INTERVAL '1' MINUTE)
    AND NOT (`browser_since` < `started_at` AND `address_since` < `started_at`)
), `marks` AS (
  SELECT `account`, `mark`, `event_time`,
    row_number() OVER (PARTITION BY `account` ORDER BY `event_time` DESC) AS `place`
  FROM `reviews`
), `ranked` AS (
  SELECT *, row_number() OVER (
    PARTITION BY `name`, `client`, `event_time` ORDER BY `weight`, `reason`
  ) AS `place`
  FROM `doubts`
)
SELECT `ranked`.`account`, `client`, `ranked`.`event_time`, `reason`
FROM `ranked` LEFT JOIN `marks` ON `name` = `marks`.`account` AND `marks`.`place` = 1
WHERE `ranked`.`place` = 1
  AND (`mark` IS NULL OR `mark` = 'open' OR `marks`.`event_time` < `ranked`.`event_time`)
ORDER BY `ranked`.`event_time` DESC, `ranked`.`account`, `client`;
