\i sql/common/setup.psql
-- A comparison does not read versions, so it lists an extra row whose version is damaged.
SET client_min_messages = warning;
SELECT repl_set_site('here');
CREATE TABLE item (id int PRIMARY KEY, a text);
INSERT INTO item VALUES (1, 'a'), (2, 'b');
SELECT repl_enable_multiwriter('item');
CREATE TABLE item_source AS SELECT * FROM item WHERE id = 1;

ALTER TABLE item DISABLE TRIGGER ALL;
UPDATE item SET repl_version = 'junk' WHERE id = 2;
ALTER TABLE item ENABLE TRIGGER ALL;
SELECT key, difference FROM repl_compare('item', 'item_source');
DELETE FROM replapply.site;
\i sql/common/teardown.psql
