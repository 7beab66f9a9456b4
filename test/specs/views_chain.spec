# Writers of a view that takes several steps, and of a target that has identical rows.

setup
{
  CREATE TABLE e (id int PRIMARY KEY, k int, s int, v int);
  CREATE INDEX ON e (k, id);
  INSERT INTO e VALUES (1, 1, 1, 5), (2, 2, 2, 5), (3, 3, 3, 6);
  CREATE VIEW two AS
  SELECT sum(v) OVER (PARTITION BY k ORDER BY id) AS by_k, sum(v) OVER (PARTITION BY s ORDER BY id) AS by_s FROM e;
  CREATE VIEW plain AS SELECT v FROM e;
  SELECT FROM stream_state.materialize('two', 'two_now') a, stream_state.materialize('plain', 'plain_now') b;
}
teardown { SET client_min_messages = warning; DROP TABLE e CASCADE; }

session a
step a_begin { BEGIN; }
step a_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM e; }
step a_insert { INSERT INTO e VALUES (4, 1, 7, 1), (5, 1, 8, 1); }
step a_delete { DELETE FROM e WHERE id = 1; }
step a_come_and_go { INSERT INTO e VALUES (8, 8, 8, 6); DELETE FROM e WHERE id = 8; }
step a_delete_last { DELETE FROM e WHERE id = 3; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_insert { INSERT INTO e VALUES (6, 2, 8, 2), (7, 2, 7, 2); }
step b_delete { DELETE FROM e WHERE id = 2; }
step b_delete_last { DELETE FROM e WHERE id = 3; }
step differences
{
  SELECT (SELECT count(*) FROM ((TABLE two EXCEPT ALL TABLE two_now) UNION ALL (TABLE two_now EXCEPT ALL TABLE two)) d) AS two,
         (SELECT array_agg(v ORDER BY v) FROM plain_now) AS plain;
}

session c
step c_come_and_go { INSERT INTO e VALUES (9, 9, 9, 6); DELETE FROM e WHERE id = 9; }

# The keys differ in the first step, and meet in the second.
permutation a_begin a_insert b_insert a_commit differences

# Each of two writers takes one of two identical rows, without waiting.
permutation a_begin a_delete b_delete a_commit differences

# One writer has taken the other's row, and left its own in its place.
permutation a_begin a_come_and_go b_delete_last a_commit differences
permutation a_begin a_come_and_go b_delete_last a_rollback differences

# The row that its snapshot shows has been replaced.
permutation a_snapshot c_come_and_go a_delete_last a_commit differences
