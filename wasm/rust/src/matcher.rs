use crate::abi::{self, Batch, Outcome};
use crate::{Error, Json, Message, Verdict};

/// A type that a wait's arguments are decoded into, once for all its messages.
pub trait Args: Sized {
    /// Decodes one JSON value, which is `null` for a wait without arguments.
    /// An error fails the wait.
    fn decode(json: &str) -> Result<Self, Error>;
}

impl Args for Json {
    fn decode(json: &str) -> Result<Self, Error> {
        json.parse()
    }
}

/// For a matcher that ignores its arguments.
impl Args for () {
    fn decode(_: &str) -> Result<Self, Error> {
        Ok(())
    }
}

/// A part of a message that the host can leave out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// [`Message::key`]
    Key,
    /// [`Message::headers`]
    Headers,
    /// [`Message::value`]
    Value,
}

type Run = dyn FnMut(Batch, &[String]) -> Outcome;

/// A matcher's function, with the fields and parts that it reads. Give it to
/// [`register!`](crate::register).
#[must_use]
pub struct Matcher {
    pub(crate) run: Box<Run>,
    pub(crate) manifest: String,
    pub(crate) fields: Vec<String>,
}

impl Matcher {
    /// Makes a matcher of `judge`. If it returns an error or panics, that message fails.
    pub fn new<A: Args + 'static>(judge: impl Fn(&Message, &A) -> Result<Verdict, Error> + 'static) -> Self {
        // A wait sends the same arguments with every batch, so keep them decoded.
        let mut decoded: Option<(Vec<u8>, A)> = None;
        let run = move |batch: Batch, fields: &[String]| {
            let text = batch.args();
            let (_, args) = match &mut decoded {
                Some(same) if same.0 == text => same,
                other => match decode(text) {
                    Ok(args) => other.insert((text.to_vec(), args)),
                    Err(error) => return abi::bad_arguments(&error),
                },
            };
            batch.judge(fields, |message| judge(message, args))
        };
        Self { run: Box::new(run), manifest: String::new(), fields: Vec::new() }
    }

    /// Declares a field for [`Message::field`]: the string value of an XPath 1.0
    /// expression on the message's value.
    pub fn xpath(self, name: &str, expr: &str) -> Self {
        self.field(name).declare("xpath", expr)
    }

    /// Declares a field for [`Message::field`]: what a path such as
    /// `order.lines.0.sku` finds in the message's value. A string arrives
    /// unescaped, anything else as it is written, and `null` is absent.
    pub fn json_path(self, name: &str, path: &str) -> Self {
        self.field(name).declare("json", path)
    }

    /// Binds a prefix for every XPath field. Without bindings, a name matches as
    /// the document spells it.
    pub fn namespace(self, prefix: &str, uri: &str) -> Self {
        self.declare(&format!("xmlns:{prefix}"), uri)
    }

    /// Tells the host not to copy a part that the matcher doesn't read. It arrives
    /// absent. Named fields still work when the value is omitted.
    pub fn omit(self, part: Part) -> Self {
        let name = match part {
            Part::Key => "key",
            Part::Headers => "headers",
            Part::Value => "value",
        };
        self.declare("omit", name)
    }

    fn field(mut self, name: &str) -> Self {
        assert!(self.fields.iter().all(|known| known != name), "field {name:?} is declared twice");
        self.fields.push(name.into());
        self
    }

    fn declare(mut self, name: &str, value: &str) -> Self {
        let entry = format!("{name}={value}");
        assert!(!entry.contains('\0'), "{entry:?} holds a NUL");
        self.manifest.extend([&entry, "\0"]);
        self
    }
}

fn decode<A: Args>(text: &[u8]) -> Result<A, Error> {
    A::decode(if text.is_empty() { "null" } else { std::str::from_utf8(text)? })
}
