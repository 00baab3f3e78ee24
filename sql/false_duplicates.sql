-- A change counts as a duplicate only if nothing shows that it was never applied.
\i sql/common/setup.psql
CREATE TABLE t (n int);
CREATE FUNCTION at(pos int) RETURNS text
RETURN format('{"position":%s,"op":"insert","table":"t","new":{"n":%1$s}}', pos);
CREATE FUNCTION b(lsn pg_lsn, committed text = NULL) RETURNS text
RETURN json_strip_nulls(json_build_object('action', 'B', 'lsn', lsn, 'nextlsn', lsn + 8, 'timestamp', committed));
CREATE FUNCTION c(lsn pg_lsn, committed text = NULL) RETURNS text RETURN replace(b(lsn, committed), '"B"', '"C"');
CREATE FUNCTION i(n int) RETURNS text RETURN format('{"action":"I","table":"t","columns":[{"name":"n","value":%s}]}', n);
CREATE FUNCTION whole(lsn pg_lsn, committed text, n int) RETURNS text RETURN b(lsn, committed) || i(n) || c(lsn, committed);
SELECT count(*) FROM unnest('{numbers,times,queue,parts}'::text[]) s, repl_create_stream(s);

-- Within a call, a position may come again, but not for the first time.
SELECT apply(at(1) || at(2) || at(1) || at(2) || at(3), 'numbers');
SELECT apply(at(4) || at(6) || at(5), 'numbers');
SELECT apply(at(2) || at(5) || at(3), 'numbers');
SELECT brief(apply(whole('0/300', NULL, 1) || whole('0/200', NULL, 2), 'times'));
SELECT contents('t');
TRUNCATE t;

-- Commit times need not rise with positions, and a resend is quiet.
SELECT apply(whole('0/100', '2024-01-02 00:00+00', 1) || whole('0/200', '2024-01-01 00:00+00', 2), 'times');
SELECT apply(whole('0/100', '2024-01-02 00:00+00', 1) || whole('0/200', '2024-01-01 00:00+00', 2), 'times');
-- One that committed after all of them is from another source, each time that it is sent.
SELECT apply(whole('0/150', '2024-01-03 00:00+00', 3), 'times');
SELECT brief(apply(whole('0/200', '2024-01-03 00:00+00', 3), 'times'));
-- What the operator has skipped may be of any time.
SELECT FROM repl_set_position('times', '0/400');
SELECT apply(whole('0/300', '2024-02-02 00:00+00', 4) || whole('0/500', '2024-02-01 00:00+00', 5), 'times');
SELECT apply(whole('0/300', '2024-02-02 00:00+00', 4), 'times');
SELECT brief(apply(whole('0/300', '2999-01-01 00:00+00', 4), 'times'));
-- So may what came with no time.
SELECT apply(whole('0/600', NULL, 6), 'times');
SELECT apply(whole('0/600', '2999-01-01 00:00+00', 6), 'times');
SELECT contents('t');
TRUNCATE t;

-- A topic that was created again uses the old offsets for new changes.
SELECT apply(b('0/100', '2024-01-01 00:00+00'), 'queue', $$partition => 'p', offsets => '{0}'$$);
SELECT apply(b('0/100', '2024-01-01 00:00+00'), 'queue', $$partition => 'p', offsets => '{0}'$$);
SELECT brief(apply(b('0/900', '2024-01-02 00:00+00'), 'queue', $$partition => 'p', offsets => '{0}'$$));

-- A call is repeated in mid-transaction, so the resend does not begin with what was applied.
SELECT apply(m, 'parts') FROM unnest(ARRAY[b('0/100'), i(1), i(1), i(3)]) m;
SELECT apply(b('0/100') || i(1) || i(2) || i(3) || i(4) || c('0/100'), 'parts');
-- One that does is completed.
SELECT apply(b('0/100') || i(1) || i(1) || i(3) || i(4) || c('0/100'), 'parts');
SELECT contents('t');
\i sql/common/teardown.psql
