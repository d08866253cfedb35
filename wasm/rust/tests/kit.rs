//! The kit as a unit test meets it. The host's ABI suite covers it inside a module.

use waybill_guest::{Content, Error, Fields, Header, Json, Matcher, Message, Output, Transform, Verdict};

#[test]
fn json_keeps_numbers_and_unescapes_strings() {
    let text = r#" { "id": 123456789012345678901, "a": [ -0.50e+3, true, null, {}, [] ],
        "s": "old", "s": "é\u00e9\ud83d\ude00\n\"\\\/" } "#;
    let json: Json = text.parse().unwrap();
    assert_eq!(json["id"].as_str(), Some("123456789012345678901"));
    assert_eq!(json["a"][0], Json::Number("-0.50e+3".into()));
    assert_eq!(json["a"][1], Json::Bool(true));
    assert_eq!(json["a"][4], Json::Array(vec![]));
    assert_eq!(json["s"].as_str(), Some("éé😀\n\"\\/"));
    assert_eq!(json["missing"][7]["deeper"], Json::Null);
}

#[test]
fn json_refuses_what_is_malformed() {
    let deep = "[".repeat(100_000);
    let words = r#"01 1. .5 1e - +1 nul truex [1,] [,] [1 {"a"} {"a":1,} {a:1} "a "\x" "\u12" "\ud800" "\udc00" {}{}"#;
    for text in words.split(' ').chain(["", "1 2", "[1 2]", "\"\n\"", &deep]) {
        assert!(text.parse::<Json>().is_err(), "{text:.40} was accepted");
    }
}

#[test]
fn the_last_header_counts() {
    let header = |key, value| Header { key, value };
    let headers = [header(b"a", Some(b"1")), header(b"a", Some(b"2")), header(b"b", None)];
    let message = Message { headers: &headers, ..Message::default() };
    assert_eq!(message.header("a"), Some(&b"2"[..]));
    assert_eq!((message.header("b"), message.header("c")), (None, None));
}

#[test]
fn a_test_gives_fields() {
    let message = Message { fields: Fields::given(&[("status", "OK")]), ..Message::default() };
    assert_eq!(message.field("status").as_deref(), Some("OK"));
    assert_eq!(message.field("other"), None);
}

#[test]
#[should_panic(expected = "declared twice")]
fn a_field_has_one_path() {
    let _ = Matcher::new(|_, (): &()| Ok(Verdict::Match)).xpath("id", "/a").json_path("id", "a");
}

#[test]
fn json_is_written_as_it_is_read() {
    let text = r#"{"a":[-0.50e+3,true,null,{},[]],"id":123456789012345678901,"s\"":"é\u000a\\"}"#;
    assert_eq!(text.parse::<Json>().unwrap().to_string(), text);
}

fn split<'a>(message: &Message<'a>, topic: &'a Json) -> Result<Vec<Output<'a>>, Error> {
    let order: Json = message.json().ok_or("not an order")?.parse()?;
    let (topic, key) = (topic.as_str().unwrap_or_default(), message.field("no").unwrap_or_default());
    let output = |line: &Json| Output::new(line.to_string()).with_topic(topic).with_key(key.clone());
    Ok(order["Line"].items().iter().map(output).collect())
}

#[test]
fn a_test_calls_a_transform_with_fields_and_json() -> Result<(), Error> {
    let _ = Transform::new(split);
    let fields = Fields::given(&[("no", "A1")]).with_json(r#"{"Line": [1, 2]}"#);
    let message = Message { value: Some(b"<Order/>"), fields, ..Message::default() };
    let line = |value| Output::new(value).with_topic("lines").with_key("A1");
    assert_eq!(split(&message, &Json::String("lines".into()))?, [line("1"), line("2")]);
    Ok(())
}

#[test]
fn a_value_that_is_json_needs_no_host() {
    let json = |value| Message { value, ..Message::default() }.json();
    assert_eq!(json(Some(b"[1]")).as_deref(), Some("[1]"));
    assert_eq!([json(Some(b"<a/>")), json(Some(b"\"\xff\"")), json(Some(b"")), json(None)], [None, None, None, None]);
}

#[test]
fn an_output_has_the_inputs_key_unless_told() {
    let parts = |output: Output<'static>| (output.key, output.value, output.keep_headers);
    assert_eq!(parts(Output::copy()), (Content::Kept, Content::Kept, true));
    assert_eq!(parts(Output::tombstone()), (Content::Kept, Content::Absent, false));
    assert_eq!(parts(Output::new("").without_key()), (Content::Absent, Content::Given("".into()), false));
}
