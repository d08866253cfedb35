-- Waybill outbox, version 2.

-- Messages that wait for their destination's relay. Those with one ordering key (lane) are sent in order.
CREATE TABLE `waybill_outbox` (
    id           bigint AUTO_INCREMENT PRIMARY KEY,
    lane         bigint NOT NULL,
    created      bigint NOT NULL,
    topic        longblob NOT NULL,
    message      longblob NOT NULL,
    message_size bigint AS (length(message)) STORED,
    destination  varbinary(512) NOT NULL DEFAULT ''
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE INDEX `waybill_outbox_queue` ON `waybill_outbox` (destination, id);

-- Messages that the broker refused, which have a reason, and those that are held behind them.
CREATE TABLE `waybill_outbox_held` (
    id          bigint PRIMARY KEY,
    lane        bigint NOT NULL,
    created     bigint NOT NULL,
    topic       longblob NOT NULL,
    reason      longblob,
    message     longblob NOT NULL,
    destination varbinary(512) NOT NULL DEFAULT ''
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE INDEX `waybill_outbox_held_lane` ON `waybill_outbox_held` (lane);
CREATE INDEX `waybill_outbox_held_parked` ON `waybill_outbox_held` (id);

-- Each destination's lease, and the batch that its relay is committing.
CREATE TABLE `waybill_outbox_relays` (
    destination        varbinary(512) PRIMARY KEY,
    turn               bigint NOT NULL DEFAULT 0,
    turn_ends          bigint NOT NULL DEFAULT 0,
    batch_rows         longblob,
    batch_destinations longblob NOT NULL DEFAULT ('[""]'),
    batch_number       bigint NOT NULL DEFAULT 0,
    batch_group        longblob NOT NULL DEFAULT (''),
    batch_topic        longblob NOT NULL DEFAULT (''),
    in_doubt           boolean NOT NULL DEFAULT FALSE,
    batch_places       longblob
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- One row: the version, the latest term (turn) of any relay, and the count of an operator's edits.
CREATE TABLE `waybill_outbox_state` (
    version integer PRIMARY KEY,
    name    longblob NOT NULL,
    turn    bigint NOT NULL DEFAULT 0,
    edits   bigint NOT NULL DEFAULT 0
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
INSERT INTO `waybill_outbox_state` (version, name) VALUES (2, uuid());
