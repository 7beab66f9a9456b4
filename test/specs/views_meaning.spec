# materialize beside a change to what its view means.  Whichever comes second waits, and the target
# equals the view afterwards.

setup
{
  CREATE TYPE mood AS ENUM ('up');
  CREATE TYPE pair AS (a int, m mood);
  CREATE TABLE events (k int, t int, p pair);
  CREATE INDEX ON events (k);
  INSERT INTO events VALUES (1, 1, (1, 'up'));
  CREATE FUNCTION factor() RETURNS int IMMUTABLE LANGUAGE sql RETURN 1;
  CREATE FUNCTION scale(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 * factor();
  CREATE FUNCTION valid(int) RETURNS boolean IMMUTABLE LANGUAGE sql RETURN true;
  CREATE DOMAIN checked AS int CHECK (valid(VALUE));
  CREATE FUNCTION narrow(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1::checked;
  CREATE TABLE others (k int, t int);
  CREATE INDEX ON others (k);
  CREATE VIEW apart AS SELECT k, narrow(t), row_number() OVER (PARTITION BY k ORDER BY t) FROM others;
  CREATE VIEW steps AS SELECT k, scale(t), to_jsonb(p), row_number() OVER (PARTITION BY k ORDER BY t) FROM events;
  CREATE VIEW plain AS SELECT k, row_number() OVER (PARTITION BY k ORDER BY t) FROM events;
}
teardown
{
  SET client_min_messages = warning;
  DROP TABLE events, others CASCADE;
  DROP FUNCTION IF EXISTS scale(int), factor, fresh, narrow;
  DROP DOMAIN checked;
  DROP FUNCTION valid;
  DROP TYPE pair, mood;
}

session one
setup         { SET client_min_messages = warning; BEGIN; }
step replace  { CREATE OR REPLACE FUNCTION factor() RETURNS int IMMUTABLE LANGUAGE sql RETURN 100; }
step unsteady { ALTER FUNCTION scale(int) STABLE; }
step field    { ALTER TYPE pair RENAME ATTRIBUTE a TO b; }
step label    { ALTER TYPE mood RENAME VALUE 'up' TO 'high'; }
step create   { CREATE FUNCTION fresh() RETURNS int LANGUAGE sql RETURN 1; }
step first    { SELECT stream_state.materialize('steps', 'first'); }
step check    { CREATE OR REPLACE FUNCTION valid(int) RETURNS boolean IMMUTABLE LANGUAGE sql RETURN $1 > 0; }
step commit1  { COMMIT; }

session two
setup        { SET client_min_messages = warning; BEGIN; }
step keep    { SELECT stream_state.materialize('steps', 'now'); }
step plain   { SELECT stream_state.materialize('plain', 'now'); }
step widen   { CREATE OR REPLACE FUNCTION narrow(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1; }
step apart   { SELECT stream_state.materialize('apart', 'now'); }
step commit2 { COMMIT; }
step show    { SELECT scale, to_jsonb FROM now; }

permutation replace keep commit1 commit2 show
permutation keep replace commit2 commit1 show
permutation field keep commit1 commit2 show
permutation keep field commit2 commit1 show
permutation label keep commit1 commit2 show
permutation keep label commit2 commit1 show
permutation unsteady keep commit1 commit2

# A new function has no users, and a view of built-in functions and types cannot change.
permutation create keep commit2 commit1
permutation replace plain commit2 commit1

# Two migrations that share no function or type do not wait for each other.
permutation replace label widen first apart commit1 commit2

# The view reaches this function only through another's body and a domain's constraint.
permutation check apart commit1 commit2
