# A refresh removes an extra row that its transaction's snapshot is too old for.

setup
{
	CREATE TABLE stock (id int PRIMARY KEY);
	INSERT INTO stock VALUES (1);
}

teardown
{
	DROP TABLE stock;
}

session loader
step begin		{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM stock; }
step refresh	{ SELECT deleted, unchanged FROM repl_refresh('stock', query => 'SELECT 1 AS id'); }
step commit		{ COMMIT; }

session writer
step insert		{ INSERT INTO stock VALUES (2); }
step show		{ TABLE stock; }

permutation begin insert refresh commit show
