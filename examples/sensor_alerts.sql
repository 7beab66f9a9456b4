-- Sensor alerts: a temperature alarm that neither flaps nor fires on one stray reading, and a
-- notice when a device falls silent.
--
--     test/with-server psql -q -f examples/sensor_alerts.sql

CREATE TABLE readings (device text, taken_at timestamptz, celsius numeric,
	PRIMARY KEY (device, taken_at));
CREATE TABLE alerts (device text, alarm boolean, began_at timestamptz, confirmed_at timestamptz);
CREATE TABLE silences (device text, value numeric, expired_at timestamptz);

SELECT stream_state.create_store('too_hot', key => 'device text', value => 'boolean');
SELECT stream_state.create_store('alarms', key => 'device text', value => 'boolean',
	kind => 'transition', clock => 'event');
SELECT stream_state.create_store('last_reading', key => 'device text', value => 'numeric',
	ttl => '5 minutes', expired_to => 'silences');

CREATE FUNCTION watch_reading() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
	hot boolean;
	alarm transition_result;
BEGIN
	-- Heartbeat: each reading restarts the key's timer.  If it runs out, the key goes to silences.
	PERFORM previous_value(keyed('last_reading', NEW.device), NEW.celsius);

	-- A reading without a temperature shows that the device is alive, and nothing else.
	IF NEW.celsius IS NULL THEN
		RETURN NULL;
	END IF;

	-- Hysteresis: hot above 90, and until the reading is below 80.
	hot := state_transform(keyed('too_hot', NEW.device), NEW.celsius > 90,
		NEW.celsius > 90 OR current(true) AND NEW.celsius >= 80);

	-- Debounce: a change counts once two readings in a row agree.
	alarm := transition(keyed('alarms', NEW.device), hot,
		event_time => NEW.taken_at, threshold_count => 2, initial => false);
	IF alarm.changed THEN
		INSERT INTO alerts VALUES (NEW.device, hot, alarm.changed_at, alarm.confirmed_at);
	END IF;
	RETURN NULL;
END
$$;

CREATE TRIGGER watch AFTER INSERT ON readings FOR EACH ROW EXECUTE FUNCTION watch_reading();

-- A reading a minute.  The fan has one stray reading, and then stops.
INSERT INTO readings
SELECT 'fan', timestamptz '2026-03-01 10:00Z' + n * interval '1 minute', celsius
FROM unnest(ARRAY[70, 99, 71]) WITH ORDINALITY AS r (celsius, n);

INSERT INTO readings
SELECT 'pump', timestamptz '2026-03-01 10:00Z' + n * interval '1 minute', celsius
FROM unnest(ARRAY[85, 91, 88, 92, 79, 95, 89, 78, 85]) WITH ORDINALITY AS r (celsius, n);

SELECT * FROM alerts ORDER BY confirmed_at;

-- The background worker would notice the fan in five minutes.  This does not wait.
SELECT stream_state.sweep('last_reading',
	as_of => (SELECT updated_at + '5 minutes' FROM last_reading WHERE device = 'pump'));
SELECT device AS silent_device, value AS last_celsius FROM silences;
