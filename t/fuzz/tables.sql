-- The tables of the fuzzer's source and target.  Each starts with rows 1 and 2.
CREATE EXTENSION hstore;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE visit AS (day date, note text);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);

CREATE TABLE numbers (
  id int PRIMARY KEY, small int2 DEFAULT -7, big int8 DEFAULT 9007199254740993,
  exact numeric(9,2) DEFAULT 123.45, free numeric DEFAULT 1e-5, ratio float8 DEFAULT 1.5e300,
  price money DEFAULT 12.5, stock positive DEFAULT 3, flag bool DEFAULT true);
CREATE TABLE times (
  id int PRIMARY KEY, day date DEFAULT '2024-02-29', clock time DEFAULT '23:59:59.5',
  zoned timetz DEFAULT '01:02:03+05:30', stamp timestamp(3) DEFAULT '0044-03-15 12:00 BC',
  instant timestamptz DEFAULT '2024-03-04 05:06:07.8+00', span interval DEFAULT '1 mon -2 days 03:00');
CREATE TABLE strings (
  id int PRIMARY KEY, note text DEFAULT E'it''s "é"\n\\', code varchar(5) DEFAULT 'ab',
  bytes bytea DEFAULT '\x00ff', bits bit(10) DEFAULT B'1000000001', state mood DEFAULT 'glad',
  token uuid DEFAULT 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', host inet DEFAULT '192.0.2.1/24');
CREATE TABLE nested (
  id int PRIMARY KEY, doc jsonb DEFAULT '{"a": [1, null]}', raw json DEFAULT '"x"',
  grid int[] DEFAULT '{{1,2},{3,NULL}}', pairs hstore DEFAULT 'a=>1, b=>NULL',
  seen visit DEFAULT '(2024-01-02,"a b")', period daterange DEFAULT '[2024-01-01,)',
  spot point DEFAULT '(1,2.5)', words tsvector DEFAULT 'a:1 b:2A');
CREATE TABLE keyless (id int, "odd ""name" text, amount numeric DEFAULT 1.0, raw json DEFAULT '[]');
ALTER TABLE keyless REPLICA IDENTITY FULL;

-- The target gives this one a filter, a computed column and a delta column.
CREATE TABLE mapped (id int PRIMARY KEY, total int DEFAULT 10, label text DEFAULT 'a');
ALTER TABLE mapped REPLICA IDENTITY FULL;

INSERT INTO numbers (id) VALUES (1), (2);
INSERT INTO times (id) VALUES (1), (2);
INSERT INTO strings (id) VALUES (1), (2);
INSERT INTO nested (id) VALUES (1), (2);
INSERT INTO keyless (id) VALUES (1), (2);
INSERT INTO mapped (id) VALUES (1), (2);
