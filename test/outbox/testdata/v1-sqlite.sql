-- Waybill outbox, version 1.

-- Messages that wait for the relay. Those with one lane are sent in order.
CREATE TABLE "waybill_outbox" (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    lane    bigint NOT NULL,
    created bigint NOT NULL,
    topic   text NOT NULL,
    message blob NOT NULL
);

-- Messages that the broker refused, which have a reason, and those behind them.
CREATE TABLE "waybill_outbox_held" (
    id      bigint PRIMARY KEY,
    lane    bigint NOT NULL,
    created bigint NOT NULL,
    topic   text NOT NULL,
    reason  text,
    message blob NOT NULL
);
CREATE INDEX "waybill_outbox_held_lane" ON "waybill_outbox_held" (lane);
CREATE INDEX "waybill_outbox_held_parked" ON "waybill_outbox_held" (id) WHERE reason IS NOT NULL;

-- One row: the version, the relays' lock, and the batch that is being committed.
CREATE TABLE "waybill_outbox_state" (
    version      integer PRIMARY KEY,
    name         text NOT NULL,
    turn         bigint NOT NULL DEFAULT 0,
    turn_ends    bigint NOT NULL DEFAULT 0,
    batch_rows   text,
    batch_number bigint NOT NULL DEFAULT 0,
    batch_group  text NOT NULL DEFAULT '',
    batch_topic  text NOT NULL DEFAULT '',
    in_doubt     boolean NOT NULL DEFAULT FALSE
);
INSERT INTO "waybill_outbox_state" (version, name) VALUES (1, lower(hex(randomblob(16))));
