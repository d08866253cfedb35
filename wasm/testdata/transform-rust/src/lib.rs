//! The Rust transform of the ABI suite. A message's key says what to do with it, and
//! ../transform-go does the same.

use waybill_guest::{Args, Error, Json, Message, Output, Transform, log, register};

register!(
    Transform::new(transform)
        .xpath("no", "/Order/@No")
        .json_path("id", "order.id")
        .json_keep_root()
        .json_array("Order/Note")
        .json_object("Order/Id")
);

struct Suffix(String);

impl Args for Suffix {
    fn decode(json: &str) -> Result<Self, Error> {
        match json.parse()? {
            Json::Null => Ok(Self(String::new())),
            Json::String(suffix) => Ok(Self(suffix)),
            _ => Err("not a string".into()),
        }
    }
}

fn transform<'a>(message: &Message<'a>, suffix: &Suffix) -> Result<Vec<Output<'a>>, Error> {
    let value = message.value.unwrap_or_default();
    let text = String::from_utf8_lossy(value);
    let copy = Output::copy();
    Ok(match &*String::from_utf8_lossy(message.key.unwrap_or_default()) {
        "drop" => vec![],
        "change" => vec![copy.with_value(text.to_uppercase() + &suffix.0)],
        "split" => value
            .split(|&byte| byte == b',')
            .map(|part| Output::copy().with_key(part).with_value(part).with_header("part", part))
            .collect(),
        "route" => vec![copy, Output::new(value).with_topic(text)],
        "tombstone" => vec![Output::tombstone()],
        "empty" => {
            let mut output = Output::new("").with_key("").with_header("", "");
            output.headers.push(("nil".into(), None));
            vec![output]
        }
        "nokey" => vec![copy.without_key()],
        "json" => vec![message.json().map_or(Output::tombstone(), Output::new).with_input_headers()],
        name @ ("no" | "id") => message.field(name).map(|field| copy.with_value(field)).into_iter().collect(),
        "many" => vec![copy; text.parse()?],
        "error" => return Err(text.into()),
        "panic" => {
            log(format!("{:>300}", "about to panic"));
            panic!("{text}")
        }
        "library" => vec![Output::new(value.repeat(usize::MAX))],
        _ => vec![copy],
    })
}
