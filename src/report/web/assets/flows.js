// The map: who publishes what, which stream keeps it, and who reads it.

import { empty, html, remark } from "./dom.js";
import { captionsOf, drawing, drawingHead } from "./drawing.js";
import { matcherOf, nothingMatches } from "./filter.js";
import { counted, number } from "./format.js";
import { accountScope } from "./scope.js";
import { inSteadyOrder } from "./steady.js";

/** @import { Box, Drawing } from "./drawing.js" */
/** @import { AccountFlows, ConsumerFlow, Party, State, StreamFlow, SubjectFlow } from "./types.js" */

const [PUBLISHERS, SUBJECTS, STREAMS, READERS] = [0, 1, 2, 3];

/** @param {State} state */
export function flowsView(state) {
  const { flows } = state.overview;
  if (flows.accounts.length === 0) {
    return [empty("No flows", "Once clients publish or subscribe, each subject is drawn here with its publishers, its stream and its readers.")];
  }
  const titled = flows.accounts.map((it) => ({ ...it, key: `${it.account ? `Account ${it.account_name ?? it.account}` : it.user ? `The account of user ${it.user}` : "An unnamed account"}${it.server ? ` on ${it.server}` : ""}` }));
  const sections = inSteadyOrder("accounts", titled).flatMap((account) => {
    const title = flows.accounts.length > 1 ? account.key : "";
    const drawings = inSteadyOrder(account.key, drawingsOf(account, title, state));
    if (drawings.length === 0) return [];
    return html(
      "section",
      { class: "flows sheet" },
      title && html("h2", {}, title),
      drawingHead(["Publishers", "Subjects", "Streams", "Subscribers and consumers"], state.width),
      ...drawings.map((it) => drawing(it, state)),
      account.unlisted > 0 && remark(`Not drawn: ${number(account.unlisted)} quieter subjects, streams or subscriptions.`),
    );
  });
  if (sections.length === 0) return [nothingMatches("flow", state.filter)];
  return [
    ...sections,
    flows.unlisted_accounts > 0 && remark(`Not drawn: ${counted(flows.unlisted_accounts, "quieter account")}.`),
    remark("Dead ends come first, and a box opens its diagnoses. Only what passed through natsleuth is counted: a client on another path may read what seems to reach nobody."),
  ];
}

/**
 * One for each stream, and one for each set of subjects that the same subscribers get.
 * @param {AccountFlows & { key: string }} flows
 * @param {string} title
 * @param {State} state
 */
function drawingsOf({ key: section, account, user, subjects, streams, idle_subscriptions: idle }, title, state) {
  /** @type {(content: Drawing) => Drawing} */
  const inAccount = (content) => {
    for (const { scope } of content.boxes) if (scope) Object.assign(scope, accountScope({ account, user }));
    return content;
  };
  const matches = matcherOf(state.filter);
  /** @param {Drawing} content */
  const passes = (content) => {
    if (!state.filter) return true;
    const captions = inAccount(content).boxes.map((box) => captionsOf(box, state));
    return matches([title, ...captions.flatMap(({ name, figure, below, flag }) => [name, figure, below, flag])].join(" "));
  };

  const byName = new Map(streams.map((stream) => [stream.name, stream]));
  /** @type {Map<string, { stream?: StreamFlow, subjects: SubjectFlow[] }>} */
  const groups = new Map(streams.map((stream) => [JSON.stringify(stream.name), { stream, subjects: [] }]));
  for (const subject of subjects) {
    const stream = subject.stream === undefined ? undefined : byName.get(subject.stream);
    const others = subject.subscribers.length > 0 ? subject.subscribers : subject.publishers;
    const key = JSON.stringify(stream?.name ?? [subject.dead_end, others.map(partyKey).sort()]);
    const group = groups.get(key) ?? { subjects: [] };
    groups.set(key, group);
    group.subjects.push(subject);
  }
  const flowing = [...groups].map(([key, { stream, subjects }]) => {
    // Words that no one subject has may still be in the drawing as a whole.
    const chosen = state.filter ? subjects.filter((it) => passes(flowDrawing([it], stream))) : [];
    return { key: section + key, ...flowDrawing(chosen.length > 0 ? chosen : subjects, stream), isChosen: chosen.length > 0 };
  });
  const waiting = idle.map((party) => ({ key: section + partyKey(party), ...idleDrawing(party), isChosen: false }));
  const all = [...flowing, ...waiting].filter((it) => it.isChosen || passes(it));
  all.forEach(inAccount);
  /** @param {Drawing} it */
  const isWell = (it) => Number(!it.boxes.some((box) => box.alert));
  return all.sort((a, b) => isWell(a) - isWell(b));
}

/** @param {Party} party */
function partyKey({ client, subscription, queue }) {
  return JSON.stringify([client, subscription, queue]);
}

/** @param {Party} party */
function partyName({ client, connections }) {
  return connections > 1 ? `${client} ×${connections}` : client;
}

/**
 * @param {SubjectFlow[]} subjects
 * @param {StreamFlow | undefined} stream
 * @returns {Drawing}
 */
function flowDrawing(subjects, stream) {
  /** @type {Drawing} */
  const { boxes, links } = { boxes: [], links: [] };
  /** @param {Box} box */
  const add = (box) => (boxes.push(box), box);
  /** @type {Map<string, Box>} */
  const parties = new Map();
  /**
   * A client is drawn once, with the sum of its links.
   * @param {number} column
   * @param {Party & { isVague?: boolean }} party
   */
  const boxOf = (column, party) => {
    const key = column + partyKey(party);
    const scope = party.isVague ? undefined : { client: party.client };
    const box = parties.get(key) ?? add({ column, name: partyName(party), count: 0, detail: subscriptionOf(party), scope });
    parties.set(key, box);
    box.count = (box.count ?? 0) + party.messages;
    return box;
  };

  const store = stream && add(streamBox(stream));
  const consumers = stream?.consumers.map((it) => add(consumerBox(it, stream.name))) ?? [];
  if (stream?.unlisted_consumers) consumers.push(add({ column: READERS, name: counted(stream.unlisted_consumers, "more consumer"), isVague: true }));
  if (store) {
    links.push(...consumers.map((to) => ({ from: store, to, count: to.count ?? 0 })));
    for (const name of stream.sources) links.push({ from: add({ column: SUBJECTS, kind: "stream", name, detail: "a stream that it copies", scope: { stream: name } }), to: store, count: 0 });
  }
  for (const subject of subjects) {
    const box = add(subjectBox(subject));
    for (const party of withOthers(subject.publishers, subject.published)) links.push({ from: boxOf(PUBLISHERS, party), to: box, count: party.messages });
    if (store) links.push({ from: box, to: store, count: subject.stored });
    else if (subject.answered > 0 && subject.delivered === 0) {
      const unseen = { client: "responders that were not seen", connections: 1, messages: subject.answered, isVague: true };
      links.push({ from: box, to: boxOf(READERS, unseen), count: subject.answered });
    }
    for (const party of withOthers(subject.subscribers, subject.delivered)) links.push({ from: box, to: boxOf(READERS, party), count: party.messages });
  }
  return { boxes, links };
}

/**
 * @param {Party[]} listed
 * @param {number} total
 * @returns {(Party & { isVague?: boolean })[]}
 */
function withOthers(listed, total) {
  const messages = listed.reduce((rest, party) => rest - party.messages, total);
  return messages > 0 ? [...listed, { client: "other clients", connections: 1, messages, isVague: true }] : listed;
}

/** @param {Party} party */
function subscriptionOf({ subscription, queue }) {
  return [subscription, queue && `queue ${queue}`].filter(Boolean).join(", ");
}

/**
 * @param {SubjectFlow} subject
 * @returns {Box}
 */
function subjectBox({ pattern, published, unheard, dead_end: isDeadEnd }) {
  const alert = isDeadEnd ? "dead end: nobody was seen to receive it" : unheard > 0 ? `${number(unheard)} or more reached nobody` : undefined;
  const seen = published > 0 ? { count: published } : { detail: "its publishers were not seen" };
  return { column: SUBJECTS, kind: "subject", name: pattern, alert, scope: { subject: pattern }, ...seen };
}

/**
 * @param {StreamFlow} stream
 * @returns {Box}
 */
function streamBox({ name, subjects, stored, deleted, dead_end: isDeadEnd }) {
  const detail = deleted ? "deleted" : (subjects?.join(", ") ?? "configuration not seen");
  return { column: STREAMS, kind: "stream", name, count: stored || undefined, detail, alert: isDeadEnd ? "dead end: no reader seen" : undefined, scope: { stream: name } };
}

/**
 * @param {ConsumerFlow} consumer
 * @param {string} stream
 * @returns {Box}
 */
function consumerBox({ name, instances, filters, delivered, readers, dead_end: isDeadEnd }, stream) {
  const shares = readers.map((it) => (readers.length > 1 ? `${partyName(it)} ${number(it.messages)}` : partyName(it)));
  const detail = [shares.length > 0 && `to ${shares.join(", ")}`, filters?.join(", ")].filter(Boolean).join(" · ");
  const alert = isDeadEnd ? "dead end: no delivery" : undefined;
  // Consumers that are drawn as one have only their reader in common.
  const scope = instances > 1 ? { stream, client: readers[0]?.client } : { stream, consumer: name };
  return { column: READERS, kind: "consumer", name: instances > 1 ? `${name} ×${instances}` : name, count: delivered, detail, alert, scope };
}

/**
 * @param {Party} party
 * @returns {Drawing}
 */
function idleDrawing(party) {
  const from = { column: SUBJECTS, kind: "subject", name: party.subscription ?? "", isVague: true, scope: { subject: party.subscription } };
  const to = { column: READERS, name: partyName(party), count: 0, detail: party.queue && `queue ${party.queue}`, alert: "dead end: nothing arrived", scope: { client: party.client } };
  return { boxes: [from, to], links: [{ from, to, count: 0 }] };
}
