//! This transform adds a member to each JSON order.

use waybill_guest::{Error, Message, Output, Transform, register};

#[path = "../stamp.rs"]
mod logic;

register!(Transform::new(stamp));

fn stamp<'a>(message: &Message<'a>, _: &()) -> Result<Vec<Output<'a>>, Error> {
    Ok(vec![Output::copy().with_value(logic::stamp(message.value.ok_or("a tombstone")?))])
}
