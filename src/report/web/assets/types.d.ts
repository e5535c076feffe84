// The data that the page is given, as docs/web.md and docs/output.md describe it.

export type Severity = "error" | "warning" | "info";

export interface Client {
  connection: number;
  address: string;
  name?: string;
  library?: string;
  user?: string;
  account?: string;
  account_name?: string;
  instance?: string;
  server?: string;
  server_version?: string;
}

export interface Incident {
  incident: number;
  began: string;
  ended?: string;
  summary: string;
}

export interface ServerError {
  code?: number;
  err_code?: number;
  description: string;
  context?: string;
}

export interface Mark {
  time: string;
  sequence: number;
  what: "delivered" | "copy" | "ack" | "nak" | "in-progress" | "disconnected";
  label: string;
  copies?: { count: number; earlier: number; times: string[] };
}

export interface Timeline {
  kind: "timeline";
  ack_wait_ms?: number;
  marks: Mark[];
}

export interface Batch {
  kind: "batch";
  messages: { batch_sequence: number; subject: string; asks: string; note?: string }[];
}

export interface Comparison {
  kind: "comparison";
  fields: { field: string; stored?: unknown; requested: unknown; fixed: boolean }[];
}

export type Figure = Timeline | Batch | Comparison;

/** One client's findings on one object. */
export interface Member {
  account?: string;
  account_name?: string;
  stream?: string;
  channel?: string;
  consumer?: string;
  subject?: string;
  subscription?: string;
  object?: string;
  client?: Client;
  responder?: string;
  several_connections?: boolean;
  count: number;
}

export interface Diagnosis {
  id: string;
  earlier_ids?: string[];
  time: string;
  count: number;
  rule: string;
  cause: string;
  severity: Severity;
  confidence: "certain" | "likely" | "possible";
  summary: string;
  client?: Client;
  server_error?: ServerError;
  facts: Record<string, unknown>;
  evidence?: { time?: string; text: string }[];
  drawn?: number[];
  figure?: Figure;
  fixes: string[];
  compared?: (string | null)[][];
  folded?: { since: string; several_objects: boolean; members: Member[]; unlisted: number };
  finding_id?: string;
  replaces?: string;
  trace_id?: string;
  recording?: string;
  incident?: number;
}

export interface Traffic {
  bytes: number;
  operations: number;
}

export interface Status {
  origin: string;
  listen?: string;
  min_severity: Severity;
  totals: {
    connections: number;
    understood_connections: number;
    tls_connections: number;
    from_clients: Traffic;
    from_servers: Traffic;
  };
  causes: { rule: string; cause: string; severity: Severity; count: number }[];
  incidents: Incident[];
  notices: string[];
}

export interface Attendance extends Client {
  first_seen: string;
  last_seen: string;
  closed_by?: "client" | "server";
  sent: Traffic;
  received: Traffic;
}

export interface Consumer {
  stream?: string;
  channel?: string;
  consumer?: string;
  durable?: string;
  queue_group?: string;
  account?: string;
  account_name?: string;
  user?: string;
  delivered: number;
  redelivered: number;
  unsettled?: number;
  seen_percent?: number;
  ack_wait_ms?: number;
  ack_p50_us?: number;
  ack_p99_us?: number;
  ack_max_us?: number;
  needs_acks?: boolean;
  in_progress?: number;
  silence_max_us?: number;
}

export interface Series {
  kind: string;
  name: string;
  sampled: boolean;
  partial?: boolean;
  count: number;
  min_ns: number;
  p50_ns: number;
  p99_ns: number;
  p999_ns: number;
  max_ns: number;
  buckets: { up_to_ns: number; count: number }[];
}

export interface Party {
  client: string;
  subscription?: string;
  queue?: string;
  connections: number;
  messages: number;
}

export interface SubjectFlow {
  pattern: string;
  published: number;
  delivered: number;
  stored: number;
  answered: number;
  unheard: number;
  stream?: string;
  publishers: Party[];
  subscribers: Party[];
  dead_end: boolean;
}

export interface ConsumerFlow {
  name: string;
  instances: number;
  filters?: string[];
  delivered: number;
  readers: Party[];
  dead_end: boolean;
}

export interface StreamFlow {
  name: string;
  subjects?: string[];
  sources: string[];
  stored: number;
  deleted: boolean;
  consumers: ConsumerFlow[];
  unlisted_consumers: number;
  dead_end: boolean;
}

export interface AccountFlows {
  account?: string;
  account_name?: string;
  user?: string;
  server?: string;
  subjects: SubjectFlow[];
  streams: StreamFlow[];
  idle_subscriptions: Party[];
  unlisted: number;
}

export interface Overview {
  status: Status;
  clients: { listed: Attendance[]; unlisted: number };
  consumers: { listed: Consumer[]; unlisted: number };
  latency: { warm_up_ms: number; partial: boolean; series: Series[] };
  flows: { accounts: AccountFlows[]; unlisted_accounts: number };
}

export interface Updates {
  started: string;
  added: Diagnosis[];
  kept?: string[];
  forgotten: number;
  forgotten_findings: number;
  last: number;
  more: boolean;
  overview?: Overview;
}

export interface Data {
  diagnoses: Diagnosis[];
  forgotten: number;
  forgotten_findings: number;
  overview: Overview;
  link: "live" | "lost" | "silent" | "refused" | "file";
  /** When natsleuth last answered. */
  heard?: string;
  /** When it started again, if that was while the page was open. */
  restarted?: string;
}

/** Whose diagnoses are listed. Each name must be met exactly. */
export interface Scope {
  account?: string;
  /** Stands for an account without a name. */
  user?: string;
  stream?: string;
  channel?: string;
  consumer?: string;
  /** A pattern of the map. */
  subject?: string;
  client?: string;
  host?: string;
  connection?: string;
}

/** What the reader has chosen. */
export interface Choices {
  filter: string;
  hidden: Set<Severity>;
  scope?: Scope;
}

/** The diagnoses of an incident, or of a cause. */
export interface Group {
  key: string;
  lines: Diagnosis[];
}

export interface State extends Data, Choices {
  /** The diagnoses that pass the choices. */
  listed: Diagnosis[];
  /** How many more the filter has yet to read. */
  unread: number;
  groups: Group[];
  selected: Diagnosis | undefined;
  /** Of the room for the view, in pixels. */
  width: number;
}
