use std::marker::PhantomData;

use crate::abi::{self, Batch, Emitter, Outcome};
use crate::{Error, Json, Message, Output, Verdict};

/// A type that a wait's or a pipe's arguments are decoded into, once for all its messages.
pub trait Args: Sized {
    /// Decodes one JSON value, which is `null` when there are no arguments.
    /// An error fails the wait or the pipe.
    fn decode(json: &str) -> Result<Self, Error>;
}

impl Args for Json {
    fn decode(json: &str) -> Result<Self, Error> {
        json.parse()
    }
}

/// For a function that ignores its arguments.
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

/// A function, with the fields and parts that it reads: a [`Matcher`] or a [`Transform`]. Give it
/// to [`register!`](crate::register).
#[must_use]
pub struct Module<Answer> {
    pub(crate) program: Program,
    answer: PhantomData<Answer>,
}

/// A module that says whether a message is the one awaited.
pub type Matcher = Module<Verdict>;

/// A module that turns each message into none, one or many.
pub type Transform = Module<Output<'static>>;

/// A module of either kind. A transform is one that emits its outputs and never matches.
pub(crate) struct Program {
    pub(crate) run: Box<Run>,
    pub(crate) manifest: String,
    pub(crate) fields: Vec<String>,
    pub(crate) field_names: String, // fields, as the host reads them
}

impl Matcher {
    /// Makes a matcher of `judge`. If it returns an error or panics, that message fails.
    pub fn new<A: Args + 'static>(judge: impl Fn(&Message, &A) -> Result<Verdict, Error> + 'static) -> Self {
        Self::judging(judge)
    }
}

impl Transform {
    /// Makes a transform of a function like
    /// `fn split<'a>(message: &Message<'a>, args: &'a Json) -> Result<Vec<Output<'a>>, Error>`.
    ///
    /// The outputs are sent in their order. With none, the message is dropped. If the function
    /// returns an error or panics, the message fails and nothing is sent.
    pub fn new<A: Args + 'static>(
        transform: impl for<'a> Fn(&'a Message<'a>, &'a A) -> Result<Vec<Output<'a>>, Error> + 'static,
    ) -> Self {
        let mut emitter = Emitter::default();
        let judge = move |message: &Message, args: &A| {
            transform(message, args)?.iter().for_each(|output| emitter.emit(message, output));
            Ok(Verdict::NoMatch)
        };
        Self::judging(judge).declare("kind", "transform")
    }
}

impl<Answer> Module<Answer> {
    fn judging<A: Args + 'static>(mut judge: impl FnMut(&Message, &A) -> Result<Verdict, Error> + 'static) -> Self {
        // A caller sends the same arguments with every batch, so keep them decoded.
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
        let program =
            Program { run: Box::new(run), manifest: String::new(), fields: Vec::new(), field_names: String::new() };
        Self { program, answer: PhantomData }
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

    /// Makes [`Message::json`] wrap an XML document in an object with its root element's name.
    pub fn json_keep_root(self) -> Self {
        self.declare("json-root", "keep")
    }

    /// Makes [`Message::json`] put the elements at a path, such as `Order/Notes/Note`, in an
    /// array even when there is only one.
    pub fn json_array(self, path: &str) -> Self {
        self.declare("json-array", path)
    }

    /// Makes [`Message::json`] give the elements at a path as objects even when they hold only
    /// text, and in an array only when they are repeated.
    pub fn json_object(self, path: &str) -> Self {
        self.declare("json-object", path)
    }

    /// Tells the host not to copy a part that the function doesn't read. It arrives absent, and
    /// [`Output::copy`] keeps it. Named fields and [`Message::json`] still work without the value.
    pub fn omit(self, part: Part) -> Self {
        let name = match part {
            Part::Key => "key",
            Part::Headers => "headers",
            Part::Value => "value",
        };
        self.declare("omit", name)
    }

    fn field(mut self, name: &str) -> Self {
        assert!(self.program.fields.iter().all(|known| known != name), "field {name:?} is declared twice");
        self.program.fields.push(name.into());
        add_entry(&mut self.program.field_names, name);
        self
    }

    fn declare(mut self, name: &str, value: &str) -> Self {
        add_entry(&mut self.program.manifest, &format!("{name}={value}"));
        self
    }
}

fn add_entry(list: &mut String, entry: &str) {
    assert!(!entry.contains('\0'), "{entry:?} holds a NUL");
    list.extend([entry, "\0"]);
}

fn decode<A: Args>(text: &[u8]) -> Result<A, Error> {
    A::decode(if text.is_empty() { "null" } else { std::str::from_utf8(text)? })
}
