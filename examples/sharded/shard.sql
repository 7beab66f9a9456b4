-- What each shard has: its share of the payments, and the state of the users among them.

CREATE EXTENSION stream_state;

CREATE TABLE payments (id bigint, user_id bigint, amount numeric, paid_at timestamptz,
	PRIMARY KEY (user_id, id));
CREATE INDEX ON payments (user_id, paid_at, id);

SELECT FROM stream_state.create_store('spent', key => 'user_id bigint', value => 'numeric');

-- postgres_fdw connects with a search_path of pg_catalog alone, so the function sets its own.
CREATE FUNCTION add_payment() RETURNS trigger LANGUAGE plpgsql SET search_path = public AS $$
BEGIN
	PERFORM state_transform(keyed('spent', NEW.user_id), NEW.amount, current(0.0) + NEW.amount);
	RETURN NULL;
END
$$;

CREATE TRIGGER add_payment AFTER INSERT ON payments FOR EACH ROW EXECUTE FUNCTION add_payment();

CREATE VIEW peaks_view AS
SELECT id, user_id, paid_at, state_transform(amount, greatest(current(amount), amount),
	ttl => '1 hour', event_time => paid_at) OVER (PARTITION BY user_id ORDER BY paid_at, id) AS peak
FROM payments;

SELECT FROM stream_state.materialize('peaks_view', 'peaks');
