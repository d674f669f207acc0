-- The 100 clients with the most offences and list hits, side by side.
SELECT
  coalesce(`caught`.`client`, `listed`.`client`) AS `client`,
  coalesce(`offences`, 0) AS `offences`,
  `rule`,
  coalesce(`list_hits`, 0) AS `list_hits`,
  `list_name`,
  CASE WHEN `last_hit` IS NULL OR `last_offence` > `last_hit` THEN `last_offence` ELSE `last_hit` END
    AS `last_seen`
FROM (
  SELECT `client`, `rule`, `event_time` AS `last_offence`, `offences`
  FROM (
    SELECT `client`, `rule`, `event_time`, count(*) OVER (PARTITION BY `client`) AS `offences`,
      row_number() OVER (PARTITION BY `client` ORDER BY `event_time` DESC, `rule`) AS `place`
    FROM `offenders`
  ) `ranked`
  WHERE `place` = 1
) `caught`
FULL JOIN (
  SELECT `client`, count(*) AS `list_hits`, max(`list_name`) AS `list_name`,
    max(coalesce(`event_time`, `received_at`)) AS `last_hit`
  FROM `fraudips`
  GROUP BY `client`
) `listed` ON `caught`.`client` = `listed`.`client`
ORDER BY `offences` DESC, `list_hits` DESC, `client`
LIMIT 100;
