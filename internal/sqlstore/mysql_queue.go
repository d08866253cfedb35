package sqlstore

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
)

type mysqlQueue struct {
	*queueTables
	insertRow Statement
}

func (d mysql) queueOps(q *queueTables) queueOps {
	return &mysqlQueue{q, d.bind(q.insertStatement(mysqlNow))}
}

func (q *mysqlQueue) insert(ctx context.Context, tx AppTx, values []any) error {
	return tx.Exec(ctx, q.insertRow, values...)
}

// poll has a subquery for each destination, since MariaDB has no LATERAL. The names
// are hex literals, which saves the round trip that prepares a statement.
func (q *mysqlQueue) poll(tx Tx, destinations string, _ *watermark, dest []any, f func()) error {
	var names, heads []string
	if err := json.Unmarshal([]byte(destinations), &names); err != nil {
		return err
	}
	for i, name := range names {
		names[i] = fmt.Sprintf("X'%x'", name)
		heads = append(heads, fmt.Sprintf(`(SELECT id, %s AS size FROM %s%s WHERE destination = %s ORDER BY id LIMIT %d)`,
			mysql{}.size(q.SizeColumn), q.Pending, forceIndex(q.layout, q.Pending, "destination"), names[i], q.BatchRows))
	}
	// Only the ids are sorted. MariaDB would turn an EXISTS into a scan of the Held table.
	return tx.ForEachRow(dest, f, Statement(fmt.Sprintf(`SELECT %[1]s,
			(SELECT 1 FROM %[2]s AS h%[3]s WHERE h.lane = p.lane AND h.destination IN (%[4]s) LIMIT 1) IS NOT NULL
		FROM (
			SELECT id AS head, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS ahead
			FROM (SELECT * FROM (%[5]s) AS heads ORDER BY id LIMIT %[6]d) AS sizes
		) AS sums STRAIGHT_JOIN %[7]s AS p FORCE INDEX (PRIMARY) ON id = head WHERE ahead < %[8]d ORDER BY head`,
		q.columns(), q.Held, forceIndex(q.layout, q.Held, "lane"), strings.Join(names, ", "),
		strings.Join(heads, " UNION ALL "), q.BatchRows, q.Pending, q.BatchBytes)))
}
