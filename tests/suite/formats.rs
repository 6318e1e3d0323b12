//! What is particular to each format, and conversions between them.

use serde_json::{Value, json};
use tersec::{ErrorKind, Format, Piece, Target};

use crate::common::*;

#[test]
fn any_format_converts_to_any_other_and_is_recognised() {
    let mut agent = Agent::fetches(2, 3);
    agent.push(Piece::assistant("Done.")).push(Piece::user("And this?")).push(Piece::image(&png(9, 9, 1)));
    for from in FORMATS {
        for to in FORMATS {
            let converter = builder().target(Target::NONE).to(to.0).model(to.1).build().unwrap();
            let converted = converter.compile(&agent.body(from)).unwrap();
            assert_eq!(
                converted.prompt(),
                converter.compile(&agent.body(to)).unwrap().prompt(),
                "{from:?} {to:?}"
            );
            assert_eq!(builder().build().unwrap().compile(converted.body()).unwrap().report().format, to.0);
        }
    }
}

#[test]
fn a_conversion_names_what_it_cannot_carry() {
    let body = json!({"model": "m", "max_tokens": 9, "top_k": 3, "messages": [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": "s"}, {"type": "text", "text": "Yo", "citations": [1]}]},
    ]});
    let converter = builder().to(Format::Gemini);
    let error = converter.clone().build().unwrap().compile(&body.to_string()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(
        error
            .to_string()
            .contains("$.top_k, $.messages[1].content[0] (reasoning), $.messages[1].content[1].citations"),
        "{error}"
    );
    let lossy = converter.lossy(true).build().unwrap().compile(&body.to_string()).unwrap();
    assert!(
        lossy.warnings()[0].contains("$.top_k")
            && parsed(lossy.body())["generationConfig"]["maxOutputTokens"] == 9
    );
}

#[test]
fn gemini_is_read_in_both_spellings_and_signed_parts_are_left_alone() {
    let mut agent = Agent::new();
    agent.call("write", json!({"text": prose(99, 90)}), "Done.");
    (0..30).for_each(|_| _ = agent.fetch(60));
    let camel = agent.body(FORMATS[3]).replace("skip_thought_signature_validator", "c2lnbmVk");
    let keys = [
        ("functionCall", "function_call"),
        ("functionResponse", "function_response"),
        ("functionDeclarations", "function_declarations"),
        ("thoughtSignature", "thought_signature"),
        ("systemInstruction", "system_instruction"),
    ];
    let snake =
        |body: &str| keys.iter().fold(body.to_owned(), |body, (camel, snake)| body.replace(camel, snake));
    let compile = |body: &str| {
        for_format(FORMATS[3]).target(Target::SPEED).build().unwrap().compile(body).unwrap().into_body()
    };
    assert_eq!(compile(&snake(&camel)), snake(&compile(&camel)));
    assert!(
        compile(&camel).contains(&json!(prose(99, 90)).to_string()) && compile(&camel).contains("[tersec")
    );
    assert_eq!(parsed(&compile(&camel))["tools"].as_array().unwrap().len(), 1);
}

#[test]
fn openai_markers_go_only_to_models_that_take_them() {
    let body = Agent::fetches(6, 200).body(FORMATS[2]).replace("Be exact.", &"Be exact. ".repeat(500));
    let marked = |model| {
        builder()
            .model(model)
            .build()
            .unwrap()
            .compile(&body)
            .unwrap()
            .body()
            .matches("prompt_cache_breakpoint")
            .count()
    };
    assert!(
        marked("gpt-5.4") == 0 && marked("gpt-unheard-of") == 0 && (1..=3).contains(&marked("gpt-6-sol"))
    );
}

#[test]
fn instructions_are_uncached_on_the_newest_models() {
    let cache = |model| {
        let body = json!({"model": model, "instructions": prose(0, 200), "input": [{"role": "user", "content": prose(1, 200)}]});
        let compiled = builder().build().unwrap().compile(&body.to_string()).unwrap();
        assert_eq!(parsed(compiled.body()), body);
        (
            compiled.report().fragments.iter().find(|fragment| fragment.kind == "prompt").unwrap().cache,
            compiled.warnings().len(),
        )
    };
    assert_eq!([cache("gpt-6-sol"), cache("gpt-6.2-sol")], [("write", 0), ("plain", 1)]);
}

#[test]
fn a_history_on_the_server_is_left_alone() {
    let body = json!({"model": "gpt-5.4", "previous_response_id": "r", "tools": [{"type": "function", "name": "f"}],
        "input": [{"type": "function_call_output", "call_id": "elsewhere", "output": prose(0, 99)}]});
    assert_eq!(
        parsed(builder().target(Target::SPEED).build().unwrap().compile(&body.to_string()).unwrap().body()),
        body
    );
}

#[test]
fn a_request_that_may_be_chained_keeps_its_tools() {
    let tools = |store| {
        let body = json!({"model": "gpt-6.2-sol", "store": store, "tools": [{"type": "function", "name": "f"}], "input": "Hi"});
        parsed(builder().build().unwrap().compile(&body.to_string()).unwrap().body())["tools"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!([tools(json!(null)), tools(json!(true)), tools(json!(false))], [1, 1, 2]);
}

fn converted(body: &Value, to: Format) -> tersec::Result<Value> {
    Ok(parsed(builder().target(Target::NONE).to(to).build()?.compile(&body.to_string())?.body()))
}

#[test]
fn results_out_of_order_stay_with_their_calls() {
    let call = |id| json!({"functionCall": {"id": id, "name": "weather", "args": {}}});
    let result =
        |id, response| json!({"functionResponse": {"id": id, "name": "weather", "response": response}});
    let body = json!({"contents": [
        {"role": "user", "parts": [{"text": "Hi"}]},
        {"role": "model", "parts": [call("a"), call("b")]},
        {"role": "user", "parts": [result("b", json!({"output": "cold"})), result("a", json!({"wind": "west"}))]},
    ]});
    let chat = converted(&body, Format::OpenAiChat).unwrap();
    assert_eq!(chat["messages"][2], json!({"role": "tool", "tool_call_id": "b", "content": "cold"}));
    assert_eq!(chat["messages"][3]["content"], r#"{"wind":"west"}"#);
    let back = converted(&chat, Format::Gemini).unwrap();
    assert_eq!(back["contents"][2]["parts"][1], body["contents"][2]["parts"][0]);
}

#[test]
fn the_form_of_the_answer_is_carried_over_or_named() {
    let chat = |format| {
        let tool = json!({"type": "function", "function": {"name": "f", "parameters": {}, "strict": true}});
        json!({"messages": [{"role": "user", "content": "Hi"}], "tools": [tool], "response_format": format, "reasoning_effort": "low"})
    };
    let strict = chat(
        json!({"type": "json_schema", "json_schema": {"name": "order", "schema": {"type": "object"}, "strict": true}}),
    );
    let loose = chat(json!({"type": "json_object"}));
    for body in [&strict, &loose] {
        assert_eq!(
            &converted(&converted(body, Format::OpenAiResponses).unwrap(), Format::OpenAiChat).unwrap(),
            body
        );
    }
    let refusal = |to| converted(&loose, to).unwrap_err().to_string();
    assert!(
        refusal(Format::Anthropic).contains("JSON with no schema")
            && refusal(Format::Gemini).contains("`strict`")
    );
}

#[test]
fn thinking_alone_does_not_make_a_request_anthropic() {
    let body = json!({"model": "other", "thinking": {"type": "enabled"}, "messages": [{"role": "user", "content": "Hi"}]});
    assert_eq!(
        builder().build().unwrap().compile(&body.to_string()).unwrap().report().format,
        Format::OpenAiChat
    );
}
