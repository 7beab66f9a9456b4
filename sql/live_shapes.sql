-- Live calls in random statements make exactly the events of a model, or are refused.
\set ECHO none
CREATE SCHEMA live_shapes;
SET search_path = live_shapes, public;
SET jit = off;
\i sql/lib/shapes.sql
\set ECHO all
DO $$
BEGIN
    PERFORM setseed(0.11);
    FOR n IN 1..800 LOOP
        PERFORM try_statement(n % 4);
        COMMIT;
    END LOOP;
END $$;

SELECT * FROM outcomes WHERE outcome <> 'right' AND outcome NOT LIKE 'refused%';
SELECT count(*) AS statements, avg((outcome = 'right')::integer) > 0.75 AS most_are_accepted,
       bool_or(outcome LIKE 'refused%') AS some_are_refused
FROM outcomes;

SET client_min_messages = warning;
DROP SCHEMA live_shapes CASCADE;
