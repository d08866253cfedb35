package outbox

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A batch ends with the row that reaches either limit.
const (
	batchRows  = 8192
	batchBytes = 16 << 20
)

// maxTableName leaves room for the longest suffix in PostgreSQL's 63 bytes, past which it cuts names short.
const maxTableName = 63 - len("_held_parked")

// statements is all the SQL for one outbox.
type statements struct {
	dialect
	table                              string // as the user spells it
	pendingName, stateName, relaysName string // quoted

	create, upgrade, version, name      string
	insert, stats, orphans              string
	obstacles, nextTurn, take           string
	guard, renew, leave                 string
	pending, remove                     string
	note, notes, forget, doubt          string
	copyAside, parked                   string
	countEdit, retry, retryAll, discard string
	copyBack, removeBack                string
}

func newStatements(cfg Config) (*statements, error) {
	d, known := dialects[cfg.Dialect]
	table := cmp.Or(cfg.Table, "waybill_outbox")
	switch {
	case !known:
		return nil, fmt.Errorf("dialect %d is neither PostgreSQL nor SQLite", cfg.Dialect)
	case !plainText(table) || !plainText(cfg.Schema):
		return nil, errors.New("the name of the table or schema has a NUL or isn't UTF-8")
	case len(table) > maxTableName:
		return nil, fmt.Errorf("table name %q is longer than %d bytes", table, maxTableName)
	case cfg.Schema != "" && cfg.Dialect == SQLite:
		return nil, fmt.Errorf("a schema on SQLite: %w", errors.ErrUnsupported)
	}
	prefix := ""
	if cfg.Schema != "" {
		prefix = quote(cfg.Schema) + "."
	}
	// One pass, so that nothing in a name is taken for a gap.
	fill := strings.NewReplacer(slices.Concat(d.words, []string{
		"{pending}", prefix + quote(table), "{held}", prefix + quote(table+"_held"),
		"{state}", prefix + quote(table+"_state"), "{relays}", prefix + quote(table+"_relays"),
		"{held_lane}", quote(table + "_held_lane"), "{held_parked}", quote(table + "_held_parked"), "{queue}", quote(table + "_queue"),
		"{columns}", "id, lane, created, topic, message, destination",
		"{version}", strconv.Itoa(version), "{batchRows}", strconv.Itoa(batchRows), "{batchBytes}", strconv.Itoa(batchBytes),
	})...).Replace
	d.lockTables, d.lockState, d.lastID = fill(d.lockTables), fill(d.lockState), fill(d.lastID)

	return &statements{
		dialect: d, table: table, pendingName: fill("{pending}"), stateName: fill("{state}"), relaysName: fill("{relays}"),

		create:  fill(schema),
		upgrade: fill(upgrade),
		version: fill(`SELECT version FROM {state}`),
		name:    fill(`SELECT name FROM {state}`),

		insert: fill(`INSERT INTO {pending} (lane, created, topic, message, destination) VALUES ($1, {now}, $2, $3, $4)`),
		stats: fill(`SELECT destination, count(*), {now} - min(created), 0, 0 FROM {pending} GROUP BY destination
			UNION ALL SELECT destination, 0, 0, count(reason), count(*) - count(reason) FROM {held} GROUP BY destination
			UNION ALL SELECT destination, 0, 0, 0, 0 FROM {relays}`),
		// It steps from one destination to the next in the index, and so reads no backlog.
		orphans: fill(`WITH RECURSIVE waiting (name) AS (
				SELECT min(destination) FROM {pending}
				UNION ALL SELECT (SELECT min(destination) FROM {pending} WHERE destination > name) FROM waiting WHERE name IS NOT NULL
			) SELECT name FROM waiting
			WHERE name IS NOT NULL AND NOT EXISTS (SELECT 1 FROM {relays} WHERE destination = name AND turn_ends > {now} - $1)`),

		obstacles: fill(`SELECT
			EXISTS (SELECT 1 FROM {relays} WHERE destination IN ({names $1}) AND turn <> $2 AND turn_ends >= {now}),
			EXISTS (SELECT 1 FROM {relays} WHERE destination NOT IN ({names $1}) AND turn = 0)`),
		nextTurn: fill(`UPDATE {state} SET turn = turn + 1 RETURNING turn`),
		take: fill(`INSERT INTO {relays} (destination, turn, turn_ends) SELECT value, $2, {now} + $3 FROM ({names $1}) AS names WHERE TRUE
			ON CONFLICT (destination) DO UPDATE SET turn = excluded.turn, turn_ends = excluded.turn_ends`),
		guard: fill(`SELECT count(*) FROM {relays} WHERE turn = $1`),
		renew: fill(`UPDATE {relays} SET turn_ends = {now} + $2 WHERE turn = $1`),
		leave: fill(`UPDATE {relays} SET turn_ends = {now} - 1 WHERE turn = $1`),

		// It starts from the lowest id each time, because ids become visible out of order.
		pending: fill(`WITH batch AS (
				SELECT min(id) AS lowest, max(id) AS highest FROM (
					SELECT id, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS ahead
					FROM (SELECT * FROM (` + d.heads + `) AS heads ORDER BY id LIMIT {batchRows}) AS sizes
				) AS sums WHERE ahead < {batchBytes}
			) SELECT id, lane, created, destination, topic, message,
				EXISTS (SELECT 1 FROM {held} AS h WHERE h.lane = p.lane AND h.destination {among}({names $1})))
			FROM {pending} AS p WHERE id BETWEEN (SELECT lowest FROM batch) AND (SELECT highest FROM batch)
			AND destination {among}({names $1})) ORDER BY id`),
		remove: fill(`DELETE FROM {pending} WHERE id {in $1}`),

		note: fill(`UPDATE {relays} SET batch_rows = $2, batch_destinations = $3, batch_number = $4, batch_group = $5, batch_topic = $6
			WHERE destination = $1`),
		notes: fill(`SELECT destination, coalesce(batch_rows, ''), batch_destinations, batch_number, batch_group, batch_topic, in_doubt
			FROM {relays}`),
		forget: fill(`UPDATE {relays} SET batch_rows = NULL, in_doubt = FALSE WHERE destination = $1 AND batch_number = $2`),
		doubt:  fill(`UPDATE {relays} SET in_doubt = TRUE WHERE destination = $1 AND batch_number = $2 AND batch_rows IS NOT NULL`),

		// A row without a reason stays where it is if its lane has been released meanwhile.
		copyAside: fill(`INSERT INTO {held} ({columns}, reason) SELECT {columns}, CAST($2 AS text) FROM {pending} AS p
			WHERE id {in $1} AND (CAST($2 AS text) IS NOT NULL OR EXISTS (
				SELECT 1 FROM {held} AS h JOIN {relays} AS r ON r.destination = h.destination WHERE h.lane = p.lane AND r.turn = $3))
			RETURNING id`),
		parked: fill(`SELECT id, destination, topic, reason, message FROM {held} WHERE reason IS NOT NULL AND id > $1 ORDER BY id LIMIT 64`),

		countEdit: fill(`UPDATE {state} SET edits = edits + 1`),
		retry:     fill(`UPDATE {held} SET reason = NULL WHERE id {in $1} AND reason IS NOT NULL RETURNING lane`),
		retryAll:  fill(`UPDATE {held} SET reason = NULL WHERE reason IS NOT NULL RETURNING lane`),
		discard:   fill(`DELETE FROM {held} WHERE id {in $1} AND reason IS NOT NULL RETURNING lane`),
		// Another cluster can have the same lane. Its parked row stays, and its relay holds the others again.
		copyBack:   fill(`INSERT INTO {pending} ({columns}) SELECT {columns} FROM {held} WHERE lane {in $1} AND reason IS NULL`),
		removeBack: fill(`DELETE FROM {held} WHERE lane {in $1} AND reason IS NULL`),
	}, nil
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
