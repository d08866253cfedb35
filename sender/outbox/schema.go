package outbox

// version is that of the tables' layout.
const version = 2

// Times are milliseconds since 1970, by the database's clock. Lists are JSON arrays.
const schema = `-- Waybill outbox, version {version}.

-- Messages that wait for their destination's relay. Those with one lane are sent in order.
CREATE TABLE {pending} (
    id          {serial},
    lane        bigint NOT NULL,
    created     bigint NOT NULL,
    topic       text NOT NULL,
    message     {bytes} NOT NULL,
    destination {name} NOT NULL DEFAULT ''
){tuning};

-- Messages that the broker refused, which have a reason, and those behind them.
CREATE TABLE {held} (
    id          bigint PRIMARY KEY,
    lane        bigint NOT NULL,
    created     bigint NOT NULL,
    topic       text NOT NULL,
    reason      text,
    message     {bytes} NOT NULL,
    destination {name} NOT NULL DEFAULT ''
);
CREATE INDEX {held_lane} ON {held} (lane);
CREATE INDEX {held_parked} ON {held} (id) WHERE reason IS NOT NULL;

-- One row: the version, the latest turn of any relay, and the count of an operator's edits.
CREATE TABLE {state} (
    version integer PRIMARY KEY,
    name    text NOT NULL,
    turn    bigint NOT NULL DEFAULT 0,
    edits   bigint NOT NULL DEFAULT 0
);
INSERT INTO {state} (version, name) VALUES ({version}, {random});
` + destinationSchema

const destinationSchema = `
-- Each destination's lock, and the batch that its relay is committing.
CREATE TABLE {relays} (
    destination        {name} PRIMARY KEY,
    turn               bigint NOT NULL DEFAULT 0,
    turn_ends          bigint NOT NULL DEFAULT 0,
    batch_rows         text,
    batch_destinations text NOT NULL DEFAULT '[""]',
    batch_number       bigint NOT NULL DEFAULT 0,
    batch_group        text NOT NULL DEFAULT '',
    batch_topic        text NOT NULL DEFAULT '',
    in_doubt           boolean NOT NULL DEFAULT FALSE
);
CREATE INDEX {queue} ON {pending} (destination, id);
`

// upgrade leaves the inserts of version 1 working, for replicas that still run. Their
// relays stop at the version, and the new turn voids what one of them has under way.
const upgrade = `-- Waybill outbox, from version 1 to {version}. Run it in one transaction.
ALTER TABLE {pending} ADD COLUMN destination {name} NOT NULL DEFAULT '';
ALTER TABLE {held} ADD COLUMN destination {name} NOT NULL DEFAULT '';
` + destinationSchema + `
-- The turn 0 says that no relay has taken over the rows of version 1 yet.
INSERT INTO {relays} (destination, batch_rows, batch_number, batch_group, batch_topic, in_doubt)
    SELECT '', batch_rows, batch_number, batch_group, batch_topic, in_doubt FROM {state};
ALTER TABLE {state} ADD COLUMN edits bigint NOT NULL DEFAULT 0;
ALTER TABLE {state} DROP COLUMN batch_rows;
ALTER TABLE {state} DROP COLUMN batch_number;
ALTER TABLE {state} DROP COLUMN batch_group;
ALTER TABLE {state} DROP COLUMN batch_topic;
ALTER TABLE {state} DROP COLUMN in_doubt;
ALTER TABLE {state} DROP COLUMN turn_ends;
UPDATE {state} SET version = {version}, turn = turn + 1;
`
