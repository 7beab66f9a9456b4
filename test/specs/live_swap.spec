# A call that waits for a store or a queue, while another takes its name, goes to the new one.
#
# Each old store starts at 1 and each call adds 10.  A new store is given the old one's state plus
# 100, so that "states" shows where the call went.

setup
{
    CREATE SCHEMA swap;
    CREATE SCHEMA swap_archive;
    SET search_path = swap, public;
    SELECT FROM stream_state.create_store('cnt', value => 'integer');
    SELECT FROM stream_state.create_delay('queue', 'integer', '1 hour');
    INSERT INTO cnt (value) VALUES (1);

    CREATE FUNCTION in_plpgsql() RETURNS integer LANGUAGE plpgsql AS $$
        BEGIN RETURN state_transform(keyed('cnt'), 10, current(0) + 10); END $$;
    CREATE FUNCTION in_sql() RETURNS integer LANGUAGE sql AS $$
        SELECT state_transform(keyed(store => E'swap.cnt'), 10, current(0) + 10) $$;
    CREATE FUNCTION by_text(name text) RETURNS integer LANGUAGE plpgsql AS $$
        BEGIN RETURN state_transform(keyed(name), 10, current(0) + 10); END $$;
    CREATE FUNCTION by_regclass(store regclass) RETURNS text LANGUAGE plpgsql AS $$
        BEGIN RETURN state_transform(keyed(store), 10, current(0) + 10);
        EXCEPTION WHEN serialization_failure THEN RETURN SQLERRM; END $$;
    CREATE FUNCTION replace_store(how text) RETURNS void LANGUAGE plpgsql AS $$
    DECLARE
        state integer;
    BEGIN
        state := (SELECT value FROM cnt);
        EXECUTE how;
        PERFORM stream_state.create_store('cnt', value => 'bigint');
        INSERT INTO cnt (value) VALUES (state + 100);
    END $$;
    CREATE FUNCTION states() RETURNS TABLE (store regclass, value bigint) LANGUAGE plpgsql AS $$
    BEGIN
        FOR store IN SELECT oid FROM pg_class WHERE relkind = 'f' AND relname IN ('cnt', 'cnt_old') ORDER BY oid LOOP
            EXECUTE format('SELECT value FROM %s', store) INTO value;
            RETURN NEXT;
        END LOOP;
    END $$;
}
teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA swap, swap_archive CASCADE;
}

session admin
setup { SET search_path = swap, public; BEGIN; }
step rename { SELECT FROM replace_store('ALTER TABLE cnt RENAME TO cnt_old'); }
step move { SELECT FROM replace_store('ALTER TABLE cnt SET SCHEMA swap_archive'); }
step drop { SELECT FROM replace_store($$SELECT stream_state.drop_store('cnt')$$); }
step swap_queue
{
    ALTER TABLE queue RENAME TO queue_old;
    SELECT FROM stream_state.create_delay('next', 'integer', '1 hour');
    ALTER TABLE next RENAME TO queue;
}
step commit { COMMIT; }
step rollback { ROLLBACK; }

session caller
setup { SET search_path = swap, public; }
step literal { SELECT state_transform(keyed('cnt'), 10, current(0) + 10); }
step prepare
{
    PREPARE call AS SELECT state_transform(keyed('cnt'), 10, current(0) + 10);
    EXECUTE call;
}
step execute { EXECUTE call; }
step plpgsql { SELECT in_plpgsql(); }
step sql { SELECT in_sql(); }
step text { SELECT by_text('cnt'); }
step regclass { SELECT by_regclass('cnt'); }
step store_oids
{
    CREATE VIEW in_view AS SELECT state_transform(keyed('cnt'), 10, current(0) + 10);
    CREATE FUNCTION in_body() RETURNS integer RETURN state_transform(keyed('cnt'), 10, current(0) + 10);
}
step stored { SELECT *, in_body() FROM in_view; }
step begin { BEGIN; PREPARE call AS SELECT state_transform(keyed('cnt'), 10, current(0) + 10); }
step end { COMMIT; }
step states { SELECT * FROM states(); }
step delay { SELECT delay('queue', 1); }
step delay_text { SELECT delay(value => 1, queue => 'queue'::text); }
step held { SELECT (SELECT count(*) FROM queue_old) AS old, (SELECT count(*) FROM queue) AS new; }
teardown { DEALLOCATE ALL; }

permutation rename literal commit states
permutation move literal commit states
permutation drop literal commit states
permutation rename literal rollback states

# Plans that were cached before the change.
permutation prepare rename execute commit states
permutation plpgsql rename plpgsql commit states
permutation plpgsql move plpgsql commit states
permutation plpgsql drop plpgsql commit states
permutation rename sql commit states
permutation rename text commit states
permutation drop text commit states

# This one does not wait, but its session has not yet heard of the change.
permutation begin rename commit execute end states

# A regclass value has no name to follow, so the call fails and can be retried.
permutation rename regclass commit regclass states
permutation drop regclass commit states

# A view and a SQL body stay with the store that they were created on, as they would with a table.
permutation store_oids rename stored commit states

permutation swap_queue delay commit held
permutation swap_queue delay_text commit held
