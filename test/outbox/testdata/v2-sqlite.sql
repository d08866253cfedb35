-- Waybill outbox, version 2.

-- Messages that wait for their destination's relay. Those with one lane are sent in order.
CREATE TABLE "waybill_outbox" (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    lane        bigint NOT NULL,
    created     bigint NOT NULL,
    topic       text NOT NULL,
    message     blob NOT NULL,
    destination text NOT NULL DEFAULT ''
);

-- Messages that the broker refused, which have a reason, and those behind them.
CREATE TABLE "waybill_outbox_held" (
    id          bigint PRIMARY KEY,
    lane        bigint NOT NULL,
    created     bigint NOT NULL,
    topic       text NOT NULL,
    reason      text,
    message     blob NOT NULL,
    destination text NOT NULL DEFAULT ''
);
CREATE INDEX "waybill_outbox_held_lane" ON "waybill_outbox_held" (lane);
CREATE INDEX "waybill_outbox_held_parked" ON "waybill_outbox_held" (id) WHERE reason IS NOT NULL;

-- One row: the version, the latest turn of any relay, and the count of an operator's edits.
CREATE TABLE "waybill_outbox_state" (
    version integer PRIMARY KEY,
    name    text NOT NULL,
    turn    bigint NOT NULL DEFAULT 0,
    edits   bigint NOT NULL DEFAULT 0
);
INSERT INTO "waybill_outbox_state" (version, name) VALUES (2, lower(hex(randomblob(16))));

-- Each destination's lock, and the batch that its relay is committing.
CREATE TABLE "waybill_outbox_relays" (
    destination        text PRIMARY KEY,
    turn               bigint NOT NULL DEFAULT 0,
    turn_ends          bigint NOT NULL DEFAULT 0,
    batch_rows         text,
    batch_destinations text NOT NULL DEFAULT '[""]',
    batch_number       bigint NOT NULL DEFAULT 0,
    batch_group        text NOT NULL DEFAULT '',
    batch_topic        text NOT NULL DEFAULT '',
    in_doubt           boolean NOT NULL DEFAULT FALSE,
    batch_places       text
);
CREATE INDEX "waybill_outbox_queue" ON "waybill_outbox" (destination, id);
