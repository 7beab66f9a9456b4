"""Window views as people write them, over one table of events."""

from dataclasses import dataclass

SETUP = """
    CREATE TYPE funnel AS (step int, since timestamptz);
    CREATE FUNCTION advance(f funnel, kind text, ts timestamptz) RETURNS funnel
    LANGUAGE sql IMMUTABLE RETURN CASE
        WHEN kind = 'view' THEN (1, ts)::funnel
        WHEN f.step = 3 OR ts - f.since > '1 hour' THEN (0, NULL)::funnel
        WHEN (kind, f.step) IN (('cart', 1), ('buy', 2)) THEN (f.step + 1, f.since)::funnel
        ELSE f END;

    CREATE TYPE stock AS (units int[], prices numeric[], cost numeric);
    CREATE FUNCTION trade(s stock, units int, price numeric) RETURNS stock
    LANGUAGE plpgsql IMMUTABLE AS $$
    DECLARE
        taken int;
    BEGIN
        IF units > 0 THEN
            RETURN (s.units || units, s.prices || price, 0::numeric);
        END IF;
        s.cost := 0;
        WHILE units < 0 AND s.units <> '{}' LOOP
            taken := least(-units, s.units[1]);
            units := units + taken;
            s.cost := s.cost + taken * s.prices[1];
            s.units[1] := s.units[1] - taken;
            IF s.units[1] = 0 THEN
                s := (s.units[2:], s.prices[2:], s.cost);
            END IF;
        END LOOP;
        RETURN s;
    END $$"""

# The columns of an event after its key and time, from a number n.
COLUMNS = "k, ts, level, units, amount, kind, tier"
VALUES = """85 + (hashint8(n) & 2047) / 100.0, (hashint8(n) & 15) - 9,
    (hashint8(n + 1) & 1048575) / 100.0::numeric(5, 2),
    (ARRAY['view', 'cart', 'buy', NULL])[1 + (hashint8(n) >> 8 & 3)], 'tier ' || n / 50 % 3"""


@dataclass(frozen=True)
class View:
    """`converges` says that a change far back soon stops showing in the results."""

    name: str
    query: str
    converges: bool = True

    def sql(self) -> str:
        return self.query.format(w="(PARTITION BY k ORDER BY ts, id)")


VIEWS = (
    View("Alarm edges", """
        SELECT * FROM (
            SELECT id, k, ts, alarm, lag(alarm) OVER {w} AS was FROM (
                SELECT id, k, ts, state_transform(level > 100, level > 100,
                    transform_when => level NOT BETWEEN 92 AND 100) OVER {w} AS alarm
                FROM events) AS alarms) AS pairs
        WHERE alarm <> was"""),
    View("Z-score over an hour", """
        SELECT id, k, ts, avg(level) OVER hour AS mean,
            (level - avg(level) OVER hour) / nullif(stddev(level) OVER hour, 0) AS z
        FROM events WINDOW hour AS (PARTITION BY k ORDER BY ts RANGE '1 hour' PRECEDING)"""),
    View("Counter's increase", """
        SELECT id, k, ts, CASE WHEN units < lag(units) OVER {w} THEN units
            ELSE units - lag(units) OVER {w} END AS increase FROM events"""),
    View("Deduplication", """
        SELECT id, k, ts, level FROM (
            SELECT *, row_number() OVER (PARTITION BY k, ts ORDER BY id) AS copy FROM events) AS e
        WHERE copy = 1"""),
    View("Session numbers", """
        SELECT id, k, ts, kind, sum(starts) OVER {w} AS session FROM (
            SELECT *, CASE WHEN ts - lag(ts) OVER {w} <= '30 min' THEN 0 ELSE 1 END AS starts
            FROM events) AS e"""),
    View("Sessions of at most two hours", """
        SELECT id, k, ts, kind, state_transform(ts,
            CASE WHEN ts - current(ts) > '2 hours' THEN ts ELSE current(ts) END,
            ttl => '30 min', event_time => ts) OVER {w} AS started FROM events"""),
    View("Funnel", """
        SELECT id, k, ts, (f).since FROM (
            SELECT id, k, ts, state_transform((0, NULL)::funnel,
                advance(current(NULL::funnel), kind, ts), apply_first => true) OVER {w} AS f
            FROM events) AS e
        WHERE (f).step = 3"""),
    View("First touch", "SELECT id, k, ts, first_value(kind) OVER {w} AS first FROM events"),
    View("Last touch", """
        SELECT id, k, ts, state_transform(kind, coalesce(kind, current(kind)), allow_null => true)
            OVER {w} AS last FROM events"""),
    View("Top three", """
        SELECT * FROM (
            SELECT id, k, amount,
                row_number() OVER (PARTITION BY k ORDER BY amount DESC, id) AS place
            FROM events WHERE kind = 'buy') AS e
        WHERE place <= 3"""),
    View("Running sum", "SELECT id, k, ts, sum(amount) OVER {w} AS total FROM events", False),
    View("Time to the next", "SELECT id, k, ts, lead(ts) OVER {w} - ts AS dwell FROM events"),
    View("Balance over ROWS", """
        SELECT id, k, ts,
            sum(amount) OVER (PARTITION BY k ORDER BY ts, id ROWS UNBOUNDED PRECEDING) AS balance
        FROM events""", False),
    View("FIFO cost", """
        SELECT id, k, ts, (state_transform((ARRAY[]::int[], ARRAY[]::numeric[], 0)::stock,
            trade(current(NULL::stock), units, amount), apply_first => true) OVER {w}).cost
        FROM events"""),
    View("Periods of a tier", """
        SELECT k, tier, ts AS valid_from, lead(ts) OVER {w} AS valid_to FROM (
            SELECT *, lag(tier) OVER {w} AS former FROM events) AS e
        WHERE tier IS DISTINCT FROM former"""),
)
