-- The tables, as fraud-ip creates them. Editing this file does not change what the job writes.
--   beeline --hivevar database=fraud_ip --hivevar location=hdfs://namenode/fraud-ip -f tables.hql

-- The database has a folder of its own, so that dropping it cannot delete the tables' files.
CREATE DATABASE IF NOT EXISTS `${hivevar:database}` LOCATION '${hivevar:location}/_database';

CREATE EXTERNAL TABLE IF NOT EXISTS `${hivevar:database}`.`iprecords` (
  `record` STRING COMMENT 'The message as received, with U+FFFD for bytes that are not UTF-8',
  `record_bytes` BINARY COMMENT 'The exact bytes, only where they were not UTF-8',
  `client` STRING COMMENT 'Dotted IPv4, RFC 5952 IPv6 or a lower-case host name',
  `event_time` TIMESTAMP COMMENT 'The time in the line, in UTC, or null if unreadable',
  `is_fraud` BOOLEAN COMMENT 'Whether a list blocked the client when the record arrived',
  `error` STRING COMMENT 'Why the client could not be read, otherwise null',
  `received_at` TIMESTAMP COMMENT 'The Kafka timestamp or the time of the scan, in UTC',
  `source` STRING COMMENT 'The topic or file name',
  `source_id` STRING COMMENT 'The Kafka topic id, or a fingerprint of the first lines of a file',
  `source_partition` INT COMMENT 'The Kafka partition, 0 for a file',
  `source_offset` BIGINT COMMENT 'The Kafka offset, or the line number from 1',
  `batch_id` BIGINT COMMENT 'The number of the commit that added the row',
  `file_key` STRING COMMENT 'For a line from the producer, a digest of how its file starts',
  `file_line` BIGINT COMMENT 'For a line from the producer, its number in that file',
  `is_event` BOOLEAN COMMENT 'Whether it is an event, of which record has the known keys'
)
COMMENT 'Every message, once'
PARTITIONED BY (
  `dt` STRING COMMENT 'UTC day of event_time, or of received_at if that is null or far ahead',
  `hr` STRING COMMENT 'UTC hour of the same time, 00 to 23'
)
STORED AS PARQUET
LOCATION '${hivevar:location}/iprecords'
TBLPROPERTIES ('fraud_ip.format' = '1');

CREATE EXTERNAL TABLE IF NOT EXISTS `${hivevar:database}`.`fraudips` (
  `record` STRING COMMENT 'The message, as in iprecords',
  `client` STRING COMMENT 'The blocked client',
  `event_time` TIMESTAMP COMMENT 'The time in the line, in UTC, or null if unreadable',
  `list_name` STRING COMMENT 'The list that blocked the client',
  `list_entry` STRING COMMENT 'The most specific entry that covers the client',
  `method` STRING COMMENT 'The HTTP method',
  `path` STRING COMMENT 'The request target, with its query string',
  `protocol` STRING COMMENT 'The HTTP version',
  `status` INT COMMENT 'The response status',
  `bytes_sent` BIGINT COMMENT 'The response size',
  `referrer` STRING COMMENT 'The Referer header',
  `user_agent` STRING COMMENT 'The User-Agent header',
  `received_at` TIMESTAMP COMMENT 'As in iprecords',
  `source` STRING COMMENT 'As in iprecords',
  `source_id` STRING COMMENT 'With source_partition and source_offset, the key into iprecords',
  `source_partition` INT COMMENT 'As in iprecords',
  `source_offset` BIGINT COMMENT 'As in iprecords',
  `batch_id` BIGINT COMMENT 'As in iprecords'
)
COMMENT 'The flagged rows of iprecords, with their request fields'
PARTITIONED BY (
  `dt` STRING COMMENT 'As in iprecords',
  `hr` STRING COMMENT 'As in iprecords'
)
STORED AS PARQUET
LOCATION '${hivevar:location}/fraudips'
TBLPROPERTIES ('fraud_ip.format' = '1');

CREATE EXTERNAL TABLE IF NOT EXISTS `${hivevar:database}`.`offenders` (
  `rule` STRING COMMENT 'The name of the threshold',
  `client` STRING COMMENT 'An IPv4 address, an IPv6 /64 network or a host name',
  `event_time` TIMESTAMP COMMENT 'The time of the request that crossed the threshold, in UTC',
  `hits` BIGINT COMMENT 'The matching requests in the window at that time',
  `expires_at` TIMESTAMP COMMENT 'When the client stops being an offender, in UTC',
  `batch_id` BIGINT COMMENT 'The number of the commit that added the row',
  `action` STRING COMMENT 'block, challenge or watch. Null means block',
  `group_key` STRING COMMENT 'What was counted together: the client, a network or fields',
  `reason` STRING COMMENT 'Why, in a sentence with the numbers'
)
COMMENT 'Clients that crossed a threshold'
PARTITIONED BY (
  `dt` STRING COMMENT 'UTC day of event_time',
  `hr` STRING COMMENT 'UTC hour of event_time, 00 to 23'
)
STORED AS PARQUET
LOCATION '${hivevar:location}/offenders'
TBLPROPERTIES ('fraud_ip.format' = '1');

CREATE EXTERNAL TABLE IF NOT EXISTS `${hivevar:database}`.`requests` (
  `client` STRING COMMENT 'Dotted IPv4, RFC 5952 IPv6 or a lower-case host name',
  `event_time` TIMESTAMP COMMENT 'The time in the line, in UTC, or null if unreadable',
  `host` STRING COMMENT 'The site that was asked, in lower case and without its port',
  `user_name` STRING COMMENT 'The user name that the server logged',
  `method` STRING COMMENT 'The HTTP method',
  `path` STRING COMMENT 'The request target, with its query string',
  `protocol` STRING COMMENT 'The HTTP version',
  `status` INT COMMENT 'The response status',
  `bytes_sent` BIGINT COMMENT 'The response size',
  `referrer` STRING COMMENT 'The Referer header',
  `user_agent` STRING COMMENT 'The User-Agent header',
  `country` STRING COMMENT 'The ISO 3166 code of the client, from geo.databases',
  `asn` BIGINT COMMENT 'The autonomous system of the client, from geo.databases',
  `as_name` STRING COMMENT 'The name of that autonomous system',
  `is_fraud` BOOLEAN COMMENT 'As in iprecords',
  `list_name` STRING COMMENT 'The list that blocked the client, otherwise null',
  `received_at` TIMESTAMP COMMENT 'As in iprecords',
  `source` STRING COMMENT 'As in iprecords',
  `source_id` STRING COMMENT 'With source_partition and source_offset, the key into iprecords',
  `source_partition` INT COMMENT 'As in iprecords',
  `source_offset` BIGINT COMMENT 'As in iprecords',
  `batch_id` BIGINT COMMENT 'As in iprecords',
  `is_forgeable` BOOLEAN COMMENT 'Whether a visitor could have chosen the client'
)
COMMENT 'Every field of each record that has a client'
PARTITIONED BY (
  `dt` STRING COMMENT 'As in iprecords',
  `hr` STRING COMMENT 'As in iprecords'
)
STORED AS PARQUET
LOCATION '${hivevar:location}/requests'
TBLPROPERTIES ('fraud_ip.format' = '1');

CREATE EXTERNAL TABLE IF NOT EXISTS `${hivevar:database}`.`overrides` (
  `client` STRING COMMENT 'An address, a network, a host name, or * for everyone',
  `action` STRING COMMENT 'pardon, block, challenge or undo',
  `reason` STRING COMMENT 'Why, in the words of its author',
  `author` STRING COMMENT 'Who asked for it',
  `event_time` TIMESTAMP COMMENT 'When it was asked for, in UTC',
  `expires_at` TIMESTAMP COMMENT 'When it ends, in UTC. Null for a pardon with no end',
  `received_at` TIMESTAMP COMMENT 'When it was committed, in UTC',
  `batch_id` BIGINT COMMENT 'The number of the commit that added the row',
  `undoes` TIMESTAMP COMMENT 'For an undo, the event_time of the row that it withdraws',
  `path` STRING COMMENT 'For a challenge for everyone, the paths that it covers'
)
COMMENT 'Each pardon, manual block or challenge, and undo'
PARTITIONED BY (
  `dt` STRING COMMENT 'UTC day of event_time',
  `hr` STRING COMMENT 'UTC hour of event_time, 00 to 23'
)
STORED AS PARQUET
LOCATION '${hivevar:location}/overrides'
TBLPROPERTIES ('fraud_ip.format' = '1');

CREATE EXTERNAL TABLE IF NOT EXISTS `${hivevar:database}`.`events` (
  `client` STRING COMMENT 'Dotted IPv4, RFC 5952 IPv6 or a lower-case host name',
  `event_time` TIMESTAMP COMMENT 'The time in the line, in UTC, or null if unreadable',
  `event` STRING COMMENT 'Its name, such as login, signup or payment',
  `outcome` STRING COMMENT 'success, failure, or another word in lower case',
  `account` STRING COMMENT 'The account that it is about',
  `card` STRING COMMENT 'The fingerprint of a card, or its masked number',
  `host` STRING COMMENT 'The site that was asked, in lower case and without its port',
  `user_agent` STRING COMMENT 'The User-Agent header',
  `offender` STRING COMMENT 'The client as offenders names it: in IPv6, its /64',
  `network` STRING COMMENT 'The /24 or /48 of the client',
  `country` STRING COMMENT 'The ISO 3166 code of the client, from geo.databases',
  `asn` BIGINT COMMENT 'The autonomous system of the client, from geo.databases',
  `as_name` STRING COMMENT 'The name of that autonomous system',
  `is_fraud` BOOLEAN COMMENT 'As in iprecords',
  `list_name` STRING COMMENT 'The list that blocked the client, otherwise null',
  `received_at` TIMESTAMP COMMENT 'As in iprecords',
  `source` STRING COMMENT 'As in iprecords',
  `source_id` STRING COMMENT 'With source_partition and source_offset, the key into iprecords',
  `source_partition` INT COMMENT 'As in iprecords',
  `source_offset` BIGINT COMMENT 'As in iprecords',
  `batch_id` BIGINT COMMENT 'As in iprecords'
)
COMMENT 'What the application has logged, such as logins and payments'
PARTITIONED BY (
  `dt` STRING COMMENT 'As in iprecords',
  `hr` STRING COMMENT 'As in iprecords'
)
STORED AS PARQUET
LOCATION '${hivevar:location}/events'
TBLPROPERTIES ('fraud_ip.format' = '1');

CREATE EXTERNAL TABLE IF NOT EXISTS `${hivevar:database}`.`incidents` (
  `kind` STRING COMMENT 'stuffing, card-testing, swarm or flood',
  `host` STRING COMMENT 'The site, if the lines name it',
  `started_at` TIMESTAMP COMMENT 'When it began, by the time in the lines, in UTC',
  `detected_at` TIMESTAMP COMMENT 'When it could first be told, by the same time',
  `ended_at` TIMESTAMP COMMENT 'When it was over, or null while it goes on',
  `reason` STRING COMMENT 'The figure, the usual one, and what the traffic has in common',
  `path` STRING COMMENT 'A glob of the paths under attack, if most share one',
  `chart` STRING COMMENT 'JSON: from the epoch second start, each minute now and usually',
  `id` STRING COMMENT 'Its name, which stays the same',
  `batch_id` BIGINT COMMENT 'The number of the commit that opened it'
)
COMMENT 'Attacks that no single address shows. A row is replaced until its incident is over'
PARTITIONED BY (
  `dt` STRING COMMENT 'UTC day of detected_at',
  `hr` STRING COMMENT 'UTC hour of detected_at, 00 to 23'
)
STORED AS PARQUET
LOCATION '${hivevar:location}/incidents'
TBLPROPERTIES ('fraud_ip.format' = '1');

CREATE EXTERNAL TABLE IF NOT EXISTS `${hivevar:database}`.`reviews` (
  `account` STRING COMMENT 'The account, in lower case',
  `mark` STRING COMMENT 'reset, safe, or open to take an earlier mark back',
  `note` STRING COMMENT 'In the words of its author',
  `author` STRING COMMENT 'Who asked for it',
  `event_time` TIMESTAMP COMMENT 'When it was asked for, in UTC',
  `batch_id` BIGINT COMMENT 'The number of the commit that added the row'
)
COMMENT 'What people have made of accounts at risk'
PARTITIONED BY (
  `dt` STRING COMMENT 'UTC day of event_time',
  `hr` STRING COMMENT 'UTC hour of event_time, 00 to 23'
)
STORED AS PARQUET
LOCATION '${hivevar:location}/reviews'
TBLPROPERTIES ('fraud_ip.format' = '1');

CREATE EXTERNAL TABLE IF NOT EXISTS `${hivevar:database}`.`erased` (
  `record` STRING COMMENT 'The word erased, and 16 bits of a hash of the line',
  `received_at` TIMESTAMP COMMENT 'The start of the hour in which it was received',
  `source_id` STRING COMMENT 'The Kafka topic id, or a fingerprint of the first lines of a file',
  `source_partition` INT COMMENT 'The Kafka partition, 0 for a file',
  `source_offset` BIGINT COMMENT 'The Kafka offset, or the line number from 1',
  `batch_id` BIGINT COMMENT 'The number of the commit that added the row',
  `file_key` STRING COMMENT 'For a line from the producer, a digest of how its file starts',
  `file_line` BIGINT COMMENT 'For a line from the producer, its number in that file'
)
COMMENT 'The place of each row that was erased from iprecords'
PARTITIONED BY (
  `dt` STRING COMMENT 'As in iprecords',
  `hr` STRING COMMENT 'As in iprecords'
)
STORED AS PARQUET
LOCATION '${hivevar:location}/erased'
TBLPROPERTIES ('fraud_ip.format' = '1');

CREATE EXTERNAL TABLE IF NOT EXISTS `${hivevar:database}`.`erasures` (
  `event_time` TIMESTAMP COMMENT 'When it was finished, in UTC',
  `author` STRING COMMENT 'Who ran it',
  `clients` INT COMMENT 'How many clients it was for',
  `accounts` INT COMMENT 'How many accounts it was for',
  `removed` BIGINT COMMENT 'The rows that its last run removed from the tables'
)
COMMENT 'Each erasure that was finished, without whom it was for'
PARTITIONED BY (
  `dt` STRING COMMENT 'UTC day of event_time',
  `hr` STRING COMMENT 'UTC hour of event_time, 00 to 23'
)
STORED AS PARQUET
LOCATION '${hivevar:location}/erasures'
TBLPROPERTIES ('fraud_ip.format' = '1');
