//! Tools that are unlikely to be called go out as a name and a line, and no call of one gets past before it is loaded.

use serde_json::{Value, json};
use tersec::Format::{self, Anthropic, OpenAiChat, OpenAiResponses};

use crate::agent::{Agent, agents, exchanger};
use crate::provider::{Answer, Provider, extends};

const MAIL: &str = "mcp__s7__send";

/// `fetch`, and so many tools of servers. Only the whole definition of the seventh has the word `secret7`.
fn tools(format: Format, count: usize) -> Vec<Value> {
    let define = |name: String, number: usize| {
        let description = format!("Sends to box {number}. {}", "Mind the limits of the box. ".repeat(50));
        let schema = json!({"type": "object", "properties": {format!("secret{number}"): {"type": "string"}}});
        let function = json!({"name": name, "description": description, "parameters": schema});
        match format {
            Anthropic => json!({"name": name, "description": description, "input_schema": schema}),
            OpenAiChat => json!({"type": "function", "function": function}),
            OpenAiResponses => {
                json!({"type": "function", "name": name, "description": description, "parameters": schema})
            }
            _ => function,
        }
    };
    let of_servers = (1..=count).map(|number| define(format!("mcp__s{number}__send"), number));
    [define("fetch".into(), 0)].into_iter().chain(of_servers).collect()
}

fn equipped(mut agent: Agent, count: usize) -> Agent {
    let tools = tools(agent.format, count);
    agent.extra = match agent.format {
        Format::Gemini => json!({"tools": [{"functionDeclarations": tools}]}),
        _ => json!({"tools": tools}),
    };
    agent
}

fn claude(settings: &str, count: usize) -> Agent {
    equipped(Agent::new(Anthropic, exchanger(settings)), count)
}

/// The names of the tools that the provider is asked to defer in an agent's next request.
fn deferred(mut agent: Agent) -> Vec<String> {
    let mut provider = Provider::default();
    agent.ask(&mut provider);
    let tools = provider.bodies[0]["tools"].as_array().unwrap();
    let deferred = tools.iter().filter(|tool| tool["defer_loading"] == true);
    deferred.map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_tool_is_loaded_out_of_the_callers_sight_and_stays_loaded() {
    for agent in agents(exchanger("")) {
        let mut agent = equipped(Agent { exchanger: exchanger("without = ['stub', 'fold']"), ..agent }, 60);
        let mut provider = Provider { binds: true, ..Provider::default() };
        let got = agent.run(&mut provider, &[&["load mcp__s7__send"], &[MAIL], &["fetch"], &[MAIL], &[]]);
        assert_eq!(got.iter().map(|got| got.outcome().rounds).collect::<Vec<_>>(), [2, 1, 1, 1]);
        assert!(got[0].text.contains(MAIL) && !got[0].text.contains("tersec") && provider.refusals == 0);

        let [first, second] = [0, 1].map(|index| provider.bodies[index].to_string());
        assert!(first.contains("Sends to box 7.") && first.contains("secret0"));
        if agent.format == Anthropic {
            assert_eq!(first.matches(r#""defer_loading":true"#).count(), 60);
            assert!(second.contains(r#"[{"type":"tool_reference","tool_name":"mcp__s7__send"}]"#));
        } else {
            assert!(!first.contains("secret7") && second.contains("secret7") && !second.contains("secret8"));
        }
        for pair in provider.bodies.windows(2) {
            assert!(pair[1]["tools"] == pair[0]["tools"] && extends(&pair[1], &pair[0]));
        }
    }
}

#[test]
fn a_call_that_comes_before_its_definition_is_answered_with_that() {
    for agent in agents(exchanger("")) {
        let mut agent = equipped(Agent { exchanger: exchanger("horizon = 50"), ..agent }, 60);
        let mut provider = Provider::default();
        let got =
            agent.run(&mut provider, &[&[MAIL], &[MAIL], &["fetch", "mcp__s8__send"], &["mcp__s8__send"]]);
        assert!(!got[0].text.contains("call_1_0") && got[0].text.contains("call_2_0"));
        assert!(got[1].text.contains("fetch") && !got[1].text.contains("mcp__s8__send"));
        assert!(got[2].text.contains("mcp__s8__send") && got[2].outcome().rounds == 1);
        agent.run(&mut provider, &[&["fetch"] as &[_]; 5]);
        let told = json!(crate::provider::history(provider.bodies.last().unwrap())).to_string();
        assert!(told.contains("was not run") && told.contains("secret7"));
    }
}

#[test]
fn tools_stay_whole_where_deferring_would_not_pay_or_is_not_wanted() {
    assert_eq!(deferred(claude("", 60)).len(), 60);
    assert!(deferred(claude("", 10)).is_empty());
    for settings in ["without = ['defer']", "recall = 'off'", "target = 'quality'"] {
        assert!(deferred(claude(settings, 60)).is_empty(), "{settings}");
    }

    let mut own = claude("", 60);
    own.extra["tools"][3]["defer_loading"] = json!(true);
    assert_eq!(deferred(own), ["mcp__s3__send"]);

    let mut marked = claude("", 60);
    marked.extra["tools"][7]["cache_control"] = json!({"type": "ephemeral"});
    let named = Agent { system: "Answer by mcp__s7__send.", ..claude("", 60) };
    for agent in [marked, named, claude("pin_tools = ['mcp__s7__*']", 60)] {
        let deferred = deferred(agent);
        assert!(deferred.len() == 59 && !deferred.contains(&MAIL.to_owned()));
    }
}

#[test]
fn a_tool_is_loaded_once_although_compiling_fails() {
    let mut agent = claude("", 60);
    let mut provider = Provider::default();
    agent.run(&mut provider, &[&["fetch"]]);
    agent.history.push(json!({"role": "user", "content": 7}));
    provider.expect(&[&[MAIL], &[MAIL]]);
    let got = agent.ask(&mut provider);
    assert!(got.warned("compiling failed") && got.outcome().rounds == 2 && got.text.contains(MAIL));
}

#[test]
fn a_tool_that_the_caller_forces_is_in_sight() {
    let mut agent = claude("", 60);
    let mut provider = Provider::default();
    agent.run(&mut provider, &[&["fetch"]]);
    agent.extra["tool_choice"] = json!({"type": "tool", "name": MAIL});
    let got = agent.run(&mut provider, &[&[MAIL]]);
    assert!(got[0].text.contains(MAIL) && provider.bodies[1]["tools"][7].get("defer_loading").is_none());
}

#[test]
fn a_host_that_refuses_the_providers_deferral_gets_names_and_lines() {
    for refused in ["defer_loading", "tool_reference"] {
        let mut agent = claude("", 60);
        let mut provider = Provider::default();
        provider.expect(&[&["load mcp__s7__send"], &[MAIL]]);
        let got = agent.ask_with(|request| {
            if !str::from_utf8(request.body()).unwrap().contains(refused) {
                return provider.answer(Anthropic, false, request.body());
            }
            let body = json!({"error": {"message": format!("{refused}: not permitted")}}).to_string();
            Answer { status: 400, content_type: "application/json", body }
        });
        assert!(got.status == 200 && got.text.contains(MAIL), "{refused}: {}", got.text);
        assert!(provider.last().contains("secret7") && !provider.last().contains("secret8"));
    }
}

#[test]
fn many_tools_can_be_loaded_one_after_another() {
    let mut provider = Provider::default();
    let loads: [&[&str]; 2] = [&["load mcp__s1__send"], &["load mcp__s7__send"]];
    provider.expect(&[&loads[..], &loads, &loads, &[&[MAIL]]].concat());
    let got = claude("", 60).ask(&mut provider);
    assert!(got.status == 200 && got.text.contains(MAIL) && !provider.last().contains("No more recalls"));
}

#[test]
fn a_caller_is_told_what_keeps_its_many_tools_whole() {
    let mut forcing = claude("", 60);
    forcing.extra["tool_choice"] = json!({"type": "tool", "name": MAIL});
    let mut strict = equipped(Agent::new(OpenAiResponses, exchanger("")), 60);
    for tool in strict.extra["tools"].as_array_mut().unwrap() {
        tool["strict"] = json!(true);
    }
    assert!(forcing.ask(&mut Provider::default()).warned("forces a call"));
    assert!(strict.ask(&mut Provider::default()).warned("they are strict"));
    assert!(!claude("", 60).ask(&mut Provider::default()).warned("sent whole"));
}

#[test]
fn a_tool_is_loaded_although_one_in_sight_is_named_beside_it() {
    let mut provider = Provider::default();
    claude("", 60).run(&mut provider, &[&["load mcp__s7__send, fetch"], &[MAIL]]);
    assert!(provider.last().contains(r#"[{"type":"tool_reference","tool_name":"mcp__s7__send"}]"#));
}
