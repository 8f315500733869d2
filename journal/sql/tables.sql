-- name: table_columns
-- Each column's type as declared, and the name of the type beneath a domain.
SELECT a.attname::text, format_type(a.atttypid, a.atttypmod), coalesce(base.typname, t.typname)::text
FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid LEFT JOIN pg_type base ON base.oid = t.typbasetype
WHERE a.attrelid = to_regclass(%(table)s) AND a.attnum > 0 AND NOT a.attisdropped;

-- name: unique_within
SELECT indexrelid FROM pg_index i
WHERE indrelid = to_regclass(%(table)s) AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
  AND %(columns)s::text[] @> ARRAY(
      SELECT attname::text FROM pg_attribute
      WHERE attrelid = i.indrelid AND attnum = ANY (i.indkey[0:i.indnkeyatts - 1]));
