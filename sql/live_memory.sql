-- A backend's memory grows neither with a procedure's commits nor with a transaction's events.
SELECT stream_state.create_store('total', key => 'k text', value => 'numeric');
CREATE TABLE event (id serial, k text, v numeric);
CREATE INDEX ON event (k, id);
CREATE FUNCTION add() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state_transform(keyed('total', NEW.k), NEW.v, current(NEW.v) + NEW.v);
    RETURN NULL;
END $$;
CREATE TRIGGER add AFTER INSERT ON event FOR EACH ROW EXECUTE FUNCTION add();
CREATE VIEW previous AS SELECT id, k, previous_value(v) OVER (PARTITION BY k ORDER BY id) FROM event;
SELECT stream_state.materialize('previous', 'previous_now');
CREATE VIEW used AS SELECT sum(used_bytes) + stream_state.memory_used() AS bytes FROM pg_backend_memory_contexts;

DO $$
DECLARE before numeric;
BEGIN
    FOR i IN 1 .. 6000 LOOP
        INSERT INTO event (k, v) VALUES (i % 3, 1);
        IF i % 5 = 0 THEN ROLLBACK; ELSE COMMIT; END IF;
        IF i = 1000 THEN before := (TABLE used); END IF;
    END LOOP;
    -- PostgreSQL itself keeps some 20 bytes a commit.
    ASSERT (TABLE used) - before < 400000, format('grew by %s', (TABLE used) - before);
END $$;

DO $$
DECLARE
    before numeric;
    result numeric;
BEGIN
    FOR i IN 1 .. 50000 LOOP
        result := state_transform(keyed('total', i % 3), 1.0, current(1.0) + 1);
        UPDATE total SET value = value + 1 WHERE k = '0';
        IF i = 1000 THEN before := (TABLE used); END IF;
    END LOOP;
    ASSERT (TABLE used) - before < 100000, format('grew by %s', (TABLE used) - before);
END $$;

-- 4,800 rows were committed, and then there were 50,000 calls and as many updates.
SELECT sum(value) FROM total;
DROP TABLE previous_now;
DROP VIEW previous, used;
DROP TABLE event;
DROP FUNCTION add;
DROP FOREIGN TABLE total;
