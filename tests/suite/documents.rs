//! Documents and search results are hidden and recalled like results, and their citations stay right.

use serde_json::{Value, json};
use tersec::report::MissCause;
use tersec::{Compiled, Context, Conversation, Format, Piece, Recall};

use crate::common::*;

/// Each sort of block, made of a title and two paragraphs.
const SORTS: [fn(&str, [String; 2]) -> Value; 3] = [
    |title, parts| {
        let source = json!({"type": "text", "media_type": "text/plain", "data": parts.join("\n")});
        json!({"type": "document", "source": source, "title": title, "citations": {"enabled": true}})
    },
    |title, parts| {
        let source = json!({"type": "content", "content": parts.map(text)});
        json!({"type": "document", "source": source, "title": title, "citations": {"enabled": true}})
    },
    |title, parts| {
        json!({"type": "search_result", "source": "kb://a", "title": title, "content": parts.map(text),
            "citations": {"enabled": true}})
    },
];

fn text(text: String) -> Value {
    json!({"type": "text", "text": text})
}

fn paragraphs(seed: usize) -> [String; 2] {
    [format!("Café {seed}. {}", prose(seed, 8)), prose(seed + 100, 70)]
}

/// A chat in which each question comes with three passages.
struct Chat {
    sort: usize,
    messages: Vec<Value>,
    conversation: Conversation,
}

impl Chat {
    fn new(sort: usize) -> Self {
        let conversation = builder().recall(Recall::Images).build().unwrap().conversation();
        Self { sort, messages: Vec::new(), conversation }
    }

    fn compile(&mut self) -> Compiled {
        let body = json!({"model": "claude-sonnet-5", "max_tokens": 9, "system": prose(99, 90), "messages": self.messages});
        self.conversation.compile(&body.to_string()).unwrap()
    }

    fn ask(&mut self, passages: usize) -> Compiled {
        let turn = self.messages.len() / 2;
        let passage = |seed| SORTS[self.sort](&format!("Passage {seed}"), paragraphs(seed));
        let mut content: Vec<_> = (3 * turn..3 * turn + passages).map(passage).collect();
        content.push(text(format!("Question {turn}?")));
        self.messages.push(json!({"role": "user", "content": content}));
        let compiled = self.compile();
        // Each answer cites the first paragraph of its turn's second passage.
        let [cited, _] = paragraphs(3 * turn + 1);
        let number = 3 * turn + 1;
        let citation = match self.sort {
            0 => {
                json!({"type": "char_location", "document_index": number, "end_char_index": cited.chars().count()})
            }
            1 => json!({"type": "content_block_location", "document_index": number, "end_block_index": 1}),
            _ => {
                json!({"type": "search_result_location", "search_result_index": number, "end_block_index": 1})
            }
        };
        let answer = json!({"type": "text", "text": format!("Answer {turn}."), "citations": [citation]});
        self.messages.push(json!({"role": "assistant", "content": [answer]}));
        compiled
    }

    fn run(&mut self, turns: usize) -> Compiled {
        (0..turns).map(|_| self.ask(3)).collect::<Vec<_>>().pop().unwrap()
    }
}

/// The texts of a source as it was sent: one, or one for each block.
fn texts(source: &Value) -> Vec<&str> {
    match source["source"]["content"].as_array().or(source["content"].as_array()) {
        Some(blocks) => blocks.iter().map(|block| block["text"].as_str().unwrap()).collect(),
        None => vec![source["source"]["data"].as_str().unwrap()],
    }
}

#[test]
fn old_passages_are_hidden_in_place_and_what_was_cited_stays_where_it_was() {
    for sort in 0..SORTS.len() {
        let mut chat = Chat::new(sort);
        let last = chat.run(20);
        let report = last.report();
        assert!(report.conversation_dollars < 0.75 * report.conversation_plain_dollars, "{report}");

        let body = parsed(last.body());
        let first = body["messages"][0]["content"].as_array().unwrap();
        assert_eq!(first.len(), 4);
        for (sent, given) in first.iter().zip(chat.messages[0]["content"].as_array().unwrap()) {
            assert!(["type", "title", "citations", "text"].iter().all(|key| sent[key] == given[key]));
        }
        let [cited, _] = paragraphs(1);
        let sent = texts(&first[1]);
        assert!(if sort == 0 { sent[0].starts_with(&cited) } else { sent[0] == cited });
        assert!(texts(&first[0]).concat().len() < cited.len());

        let call = recall_call(Format::Anthropic, &json!({"id": id_in(sent.last().unwrap())}));
        assert_eq!(chat.conversation.recall(&call).unwrap().text(), paragraphs(1).join("\n"));
        assert!(!body["messages"][38].to_string().contains("[tersec"));
    }
}

#[test]
fn a_recalled_passage_is_whole_again_in_its_own_place_so_that_it_can_be_cited() {
    let mut chat = Chat::new(2);
    let body = parsed(chat.run(20).body());
    let note = texts(&body["messages"][0]["content"][0]).concat();
    let call = recall_call(Format::Anthropic, &json!({"id": id_in(&note)}));
    chat.messages.pop();
    chat.messages.push(json!({"role": "assistant", "content": [parsed(&call)]}));
    chat.messages.extend(chat.conversation.recall(&call).unwrap().messages());
    assert_eq!(texts(&parsed(chat.compile().body())["messages"][0]["content"][0]), paragraphs(0));
}

#[test]
fn a_late_rewrite_for_passages_stays_within_the_budget_for_risk() {
    let mut chat = Chat::new(0);
    for turn in 0..30 {
        let compiled = chat.ask(3);
        let report = compiled.report();
        assert!(turn < 5 || report.conversation_dollars < 1.1 * report.conversation_plain_dollars, "{turn}");
        // Little of a passage can go once most of it is cited.
        let cite = |number| {
            let end = paragraphs(number).concat().len() * 6 / 10;
            json!({"type": "char_location", "document_index": number, "end_char_index": end})
        };
        chat.messages[2 * turn + 1]["content"][0]["citations"] = (3 * turn..3 * turn + 3).map(cite).collect();
    }
}

#[test]
fn a_passage_that_was_never_written_to_the_cache_is_no_miss() {
    let mut chat = Chat::new(0);
    for turn in 0..10 {
        let compiled = chat.ask(3);
        let sent = &compiled.report().sent;
        let usage = json!({"input_tokens": sent.tokens - sent.read - sent.written, "output_tokens": 1,
            "cache_read_input_tokens": sent.read, "cache_creation_input_tokens": sent.written});
        let miss =
            chat.conversation.observe(&json!({"content": [], "usage": usage}).to_string()).unwrap().miss;
        assert!(miss.is_none_or(|miss| miss.cause != MissCause::Expired), "{turn}");
    }
}

#[test]
fn converses_passages_are_hidden_up_to_what_was_cited() {
    let mut conversation = builder().recall(Recall::Images).build().unwrap().conversation();
    let mut messages = Vec::new();
    let mut body = Value::Null;
    for turn in 0..12 {
        let [cited, rest] = paragraphs(turn);
        let document = json!({"name": "A", "source": {"text": format!("{cited}\n{rest}")}});
        let result = json!({"source": "kb://b", "title": "B", "content": [{"text": cited}, {"text": rest}]});
        let content = json!([{"document": document}, {"searchResult": result}, {"text": "Well?"}]);
        messages.push(json!({"role": "user", "content": content}));
        let request = json!({"modelId": "us.anthropic.claude-sonnet-5", "messages": messages});
        body = parsed(conversation.compile(&request.to_string()).unwrap().body());
        let citations = json!([
            {"location": {"documentChar": {"documentIndex": turn, "start": 0, "end": cited.chars().count()}}},
            {"location": {"searchResultLocation": {"searchResultIndex": turn, "start": 0, "end": 1}}},
        ]);
        let answer = json!({"citationsContent": {"content": [{"text": "Yes."}], "citations": citations}});
        messages.push(json!({"role": "assistant", "content": [answer]}));
    }
    let [cited, rest] = paragraphs(0);
    let first = &body["messages"][0]["content"];
    let document = first[0]["document"]["source"]["text"].as_str().unwrap();
    assert!(document.starts_with(&cited) && !first.to_string().contains(&rest));
    assert_eq!(first[1]["searchResult"]["content"][0], json!({"text": cited}));
    let call = recall_call(Format::BedrockConverse, &json!({"id": id_in(document)}));
    assert!(conversation.recall(&call).unwrap().text().contains(&rest));
}

#[test]
fn documents_that_the_questions_go_on_about_stay() {
    let mut chat = Chat::new(0);
    for turn in 0..24 {
        assert!(!chat.ask(usize::from(turn == 0 || turn == 2)).body().contains("[tersec:"), "{turn}");
    }
}

#[test]
fn the_documents_of_a_context_are_hidden_in_every_format() {
    for (format, model) in FORMATS {
        let mut conversation = builder().recall(Recall::On).to(format).build().unwrap().conversation();
        let mut context = Context::new(model);
        let mut body = String::new();
        for turn in 0..20 {
            context.push(Piece::document(&format!("Passage {turn}"), &prose(turn, 200)));
            context.push(Piece::user(format!("Question {turn}?")));
            body = conversation.compile(&context).unwrap().into_body();
            context.push(Piece::assistant("Noted."));
        }
        assert!(body.contains("Passage 0") && body.contains("Question 0?"), "{format}");
        let id = id_in(&body[body.find("Passage 0").unwrap()..]);
        let recalled = conversation.recall(&recall_call(format, &json!({"id": id}))).unwrap();
        assert!(recalled.text().contains(&prose(0, 200)), "{format}");
    }
}
