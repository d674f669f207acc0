-- Logins that may have taken an account, until somebody marks it.
-- Each is the account's first from its network. A browser that the account has used before, at an
-- address where others had logged in, is a customer on a carrier's network or in an office.
WITH `successes` AS (
  SELECT lower(`account`) AS `name`, `account`, `client`, `offender`, `event`, `event_time`, `host`,
    row_number() OVER (
      PARTITION BY lower(`account`), `network` ORDER BY `event_time`, `source_id`, `source_offset`
    ) AS `place`,
    min(`event_time`) OVER (PARTITION BY lower(`account`), `user_agent`) AS `browser_since`,
    min(`event_time`) OVER (PARTITION BY `offender`) AS `address_since`
  FROM `events`
  WHERE `outcome` = 'success' AND `account` IS NOT NULL AND `event_time` IS NOT NULL
), `firsts` AS (
  SELECT * FROM `successes`
  WHERE `place` = 1 AND `event` RLIKE '(?i)^(user[._ -]?)?(log(ged)?[._ -]?[io]n|sign(ed)?[._ -]?in|authenticat(e|ion))$'
), `stopped` AS (
  SELECT * FROM `offenders` WHERE coalesce(`action`, 'block') <> 'watch'
), `doubts` AS (
  SELECT `name`, `account`, `firsts`.`client`, `firsts`.`event_time`, 1 AS `weight`,
    concat('Logged in from an offender against ', `rule`) AS `reason`
  FROM `firsts` JOIN `stopped` ON `firsts`.`offender` = `stopped`.`client`
  WHERE `firsts`.`event_time` + INTERVAL '12' HOUR > `stopped`.`event_time`
    AND `firsts`.`event_time` < `expires_at`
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
  FROM `firsts` CROSS JOIN `incidents`
  WHERE `kind` = 'stuffing' AND `event_time` >= `started_at`
    AND (`ended_at` IS NULL OR `event_time` < `ended_at` + INTERVAL '1' MINUTE)
    AND coalesce(`firsts`.`host` = `incidents`.`host`, true)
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
