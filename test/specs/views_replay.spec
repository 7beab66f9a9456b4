# Writers that replay one key, and a reader beside them.  Checkpoints are two rows apart.  Every
# "check" must find no difference.

setup
{
  SET stream_state.checkpoint_rows = 2;
  CREATE TABLE events (k text, t int, v int, PRIMARY KEY (k, t));
  INSERT INTO events SELECT k, t, 1 FROM unnest(ARRAY['a', 'b']) k, generate_series(10, 80, 10) t;
  CREATE VIEW pairs AS
  SELECT k, t, sum(v) OVER (PARTITION BY k ORDER BY t ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) AS pair FROM events;
  CREATE VIEW latest AS
  SELECT k, t FROM (SELECT k, t, row_number() OVER (PARTITION BY k ORDER BY t DESC) FROM events) e WHERE row_number = 1;
  DO $$ BEGIN
    PERFORM stream_state.materialize('pairs', 'now'), stream_state.materialize('pairs', 'later', true),
            stream_state.materialize('latest', 'newest');
  END $$;
}
teardown { SET client_min_messages = warning; DROP TABLE events CASCADE; }

session one
setup         { SET stream_state.checkpoint_rows = 2; }
step begin1   { BEGIN; }
step a25      { INSERT INTO events VALUES ('a', 25, 10); }
step a90      { INSERT INTO events VALUES ('a', 90, 10); }
step cut_tail { DELETE FROM events WHERE k = 'a' AND t > 40; }
step commit1  { COMMIT; }
step abort1   { ROLLBACK; }

session two
setup           { SET stream_state.checkpoint_rows = 2; }
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM FROM events; END $$; }
step a27        { INSERT INTO events VALUES ('a', 27, 100); }
step a65        { INSERT INTO events VALUES ('a', 65, 100); }
step a95        { INSERT INTO events VALUES ('a', 95, 100); }
step b27        { INSERT INTO events VALUES ('b', 27, 100); }
step retry      { INSERT INTO events VALUES ('a', 25, 100) ON CONFLICT DO NOTHING; }
step refresh    { DO $$ BEGIN PERFORM stream_state.refresh('later'); END $$; }
step read       { SELECT array_agg(pair ORDER BY t) AS pairs, (SELECT t FROM newest WHERE k = 'a') FROM now WHERE k = 'a'; }
step commit2    { COMMIT; }

session three
step check
{
  DO $$ BEGIN PERFORM stream_state.refresh('later'); END $$;
  SELECT (SELECT array_agg(pair ORDER BY t) FROM now WHERE k = 'a') AS pairs,
         (SELECT count(*) FROM ((TABLE latest EXCEPT ALL TABLE newest) UNION ALL (TABLE newest EXCEPT ALL TABLE latest)) d) +
         count(*) AS differences
  FROM ((TABLE pairs EXCEPT ALL TABLE now) UNION ALL (TABLE now EXCEPT ALL TABLE pairs) UNION ALL
        (TABLE pairs EXCEPT ALL TABLE later) UNION ALL (TABLE later EXCEPT ALL TABLE pairs)) d;
}

# The second writer waits, and then starts from the checkpoints that the first has left.
permutation begin1 a25 a27 commit1 check
permutation begin1 a25 a27 abort1 check
permutation begin1 a25 retry commit1 check
permutation begin1 cut_tail a65 commit1 check

# It replaces the pending row that the first has written.
permutation begin1 a90 a95 commit1 check

# Neither a reader nor a writer of another key waits, and a refresh replays only what has committed.
permutation begin1 a25 a90 read b27 commit1 read check
permutation a27 begin1 a25 refresh commit1 check
permutation repeatable a25 cut_tail read commit2 read check

# A replay that stops early leaves the key's latest state as it was, and is a conflict all the same.
permutation repeatable a25 a95 commit2 check
permutation repeatable a25 b27 commit2 check
