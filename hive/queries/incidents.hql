-- Attacks that no single address shows, the newest first.
SELECT `kind`, `host`, `started_at`, `detected_at`, `ended_at`, `reason`
FROM `incidents`
ORDER BY `detected_at` DESC, `kind`, `host`;
