-- Waybill durable waits, version 1.

-- The open waits. A lane is a hash of the key. Replies count from since on. A new wait has round 0.
CREATE TABLE `waybill_waits` (
    lane     bigint NOT NULL,
    token    bigint NOT NULL,
    started  bigint NOT NULL,
    inserted bigint NOT NULL,
    since    bigint NOT NULL,
    deadline bigint NOT NULL,
    revision bigint NOT NULL,
    round    bigint NOT NULL,
    chained  boolean NOT NULL,
    parked   boolean NOT NULL,
    kind     varbinary(512) NOT NULL,
    wait_key longblob NOT NULL,
    args     longblob NOT NULL,
    PRIMARY KEY (lane, kind)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE INDEX `waybill_waits_deadline` ON `waybill_waits` (deadline, token);
CREATE INDEX `waybill_waits_round` ON `waybill_waits` (round);

-- For each kind and key, the last end in each slot. Replies have one for each partition and arguments, and all other ends share slot 0.
CREATE TABLE `waybill_waits_ended` (
    lane         bigint NOT NULL,
    slot         bigint NOT NULL,
    token        bigint NOT NULL,
    started      bigint NOT NULL,
    since        bigint NOT NULL,
    deadline     bigint NOT NULL,
    ended        bigint NOT NULL,
    source       bigint NOT NULL,
    reply_id     bigint NOT NULL,
    reply_offset bigint NOT NULL,
    reply_time   bigint NOT NULL,
    outcome      integer NOT NULL,
    kind         varbinary(512) NOT NULL,
    args         longblob NOT NULL,
    PRIMARY KEY (lane, kind, slot)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE INDEX `waybill_waits_ended_age` ON `waybill_waits_ended` (ended);

-- Replies that have matched a wait, until it is certain that none came before them.
CREATE TABLE `waybill_waits_answers` (
    id           bigint PRIMARY KEY,
    lane         bigint NOT NULL,
    reply_time   bigint NOT NULL,
    source       bigint NOT NULL,
    reply_offset bigint NOT NULL,
    parked       boolean NOT NULL,
    topic        longblob NOT NULL,
    message      longblob NOT NULL,
    message_size bigint AS (length(message)) STORED
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE INDEX `waybill_waits_answers_lane` ON `waybill_waits_answers` (lane);
CREATE INDEX `waybill_waits_answers_time` ON `waybill_waits_answers` (reply_time);

-- For each partition (source), the time that it has been read past, the last round that it has looked back for, and where it ended at the latest mark.
CREATE TABLE `waybill_waits_progress` (
    source     bigint PRIMARY KEY,
    topic      longblob NOT NULL,
    passed     bigint NOT NULL,
    checked    bigint NOT NULL,
    end_offset bigint NOT NULL,
    answered   bigint NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- Where each partition ended at some times, which dates a message whatever its sender's clock says.
CREATE TABLE `waybill_waits_marks` (
    source     bigint NOT NULL,
    end_offset bigint NOT NULL,
    taken      bigint NOT NULL,
    PRIMARY KEY (source, end_offset)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE INDEX `waybill_waits_marks_age` ON `waybill_waits_marks` (source, taken);

-- One row: the version, the group that the tables belong to, and the last round of new waits.
CREATE TABLE `waybill_waits_state` (
    version        integer PRIMARY KEY,
    name           longblob NOT NULL,
    consumer_group longblob NOT NULL DEFAULT (''),
    last_round     bigint NOT NULL DEFAULT 0
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
INSERT INTO `waybill_waits_state` (version, name) VALUES (1, uuid());
