// The parts of proto/perch/v1 that the page reads, as protobuf JSON.

declare const Chart: typeof import("chart.js").Chart;

type Uint64 = string;
type Timestamp = string;
type Duration = string;
type Base64 = string;
/** A value's name, or its number if the daemon has no name for it. */
type Enum = string | number;

interface ArtifactRef {
  ref: string;
  size: Uint64;
}
interface Usage {
  input_tokens: Uint64;
  cache_read_tokens: Uint64;
  cache_write_tokens: Uint64;
  output_tokens: Uint64;
  basis: Enum;
}
interface FileChange {
  path: string;
  kind: Enum;
}
interface Violation {
  turn: Uint64;
  before?: ArtifactRef;
  after?: ArtifactRef;
  reason: Enum;
}
interface Traffic {
  effect: Enum;
  requests: Uint64;
  bytes_before: Uint64;
  bytes_after: Uint64;
  added_latency?: Duration;
  cache_break_turn?: Uint64;
  violation?: Violation;
  proxy_log?: ArtifactRef;
}
interface Session {
  id: string;
  key: string;
  state: Enum;
  title: string;
  node: string;
  /** Absent while its node does not answer, and if it was lost with that node. */
  spec?: {
    agent?: { name: string };
    workspace?: {
      directory?: string;
      worktree_of?: string;
      git_url?: string;
      subdirectory?: string;
    };
    chat: string;
    parent_id: string;
    association_id: string;
    labels: Record<string, string>;
  };
  create_time: Timestamp;
  start_time?: Timestamp;
  end_time?: Timestamp;
  queue_reason: Enum;
  wait_detail: string;
  cancel_requested: boolean;
  verifying: boolean;
  assigned_path: Enum;
  path: Enum;
  path_reason: Enum;
  path_detail: string;
  agent_version: string;
  model: string;
  exit_reason: Enum;
  exit_detail: string;
  exit_code?: number;
  signal?: number;
  prompt?: ArtifactRef;
  stdout?: ArtifactRef;
  stderr?: ArtifactRef;
  final_message?: ArtifactRef;
  projection?: { text: string; truncated: boolean; masked: boolean };
  usage?: Usage;
  cost?: { usd?: number; charged_usd: number; basis: Enum };
  changed_files: FileChange[];
  changed_file_count: number;
  denied_tools: string[];
  warnings: string[];
  purposes: string[];
  verification?: { passed: boolean; output?: ArtifactRef };
  worktree?: { diff?: ArtifactRef };
  traffic?: Traffic;
  assignment?: { canary_id: string; arm: string; task: string };
  style?: { level: Enum; reason: Enum };
}
interface SessionEvent {
  message?: { text: string };
  tool_call?: { tool: string; input_json: string; command: string };
  tool_result?: { output: string; failed: boolean; exit_code?: number };
  file_change?: FileChange;
  usage?: { usage?: Usage; cumulative: boolean };
  error?: { message: string };
  output?: { stream: Enum; data: Base64 };
}

interface Arm {
  name: string;
  path: Enum;
  weight: number;
}
interface Canary {
  id: string;
  create_time: Timestamp;
  stop_time?: Timestamp;
  spec: { live?: object; arms: Arm[]; agent: string; success_margin?: number; title: string };
  halts: { arm: string; reason: Enum; time: Timestamp }[];
}
interface Estimate {
  mean: number;
  low: number;
  high: number;
}
interface Checkpoint {
  units: Uint64;
  cost_difference?: Estimate;
  success_difference?: Estimate;
}
interface ArmTotals {
  units: Uint64;
  sessions: Uint64;
  succeeded: Uint64;
  turns: Uint64;
  cost?: Record<string, number>;
  cost_usd: number;
  cost_per_success_usd?: number;
  unknown_cost_units: Uint64;
  median_latency?: Duration;
  cache_read_share: number;
  bytes_before: Uint64;
  bytes_after: Uint64;
  cache_breaks: Uint64;
}
interface ArmReport {
  arm: Arm;
  verdict: Enum;
  summary: string;
  gates: { kind: Enum; state: Enum; detail: string }[];
  totals: ArmTotals;
  cost_difference?: Estimate;
  success_difference?: Estimate;
  control_cost_usd: number;
  units_needed?: Uint64;
  versions?: { agent_version: string; model: string; proxy_version: string };
  outdated_units: Uint64;
  config_change: string;
  violations: { session_id: string; gate: Enum }[];
  history: Checkpoint[];
}
interface CanaryReport {
  canary: Canary;
  arms: ArmReport[];
  tasks: { task: string; arms: ArmTotals[] }[];
  spent_usd: number;
  held_usd: number;
  cost_cap_usd?: number;
  pending_units: Uint64;
  excluded_sessions: Uint64;
  awaited_session_id: string;
  awaited_until?: Timestamp;
}

interface ClusterNode {
  id: string;
  name: string;
  address: string;
  state: Enum;
  problem: string;
  is_self: boolean;
  remove_time?: Timestamp;
  version: string;
  labels: Record<string, string>;
  agents: string[];
  paths: Enum[];
  drain: Enum;
  max_running: number;
  queued: number;
  running: number;
  open_chats: number;
  unarchived: Uint64;
  archives: boolean;
}

interface DaemonStatus {
  version: string;
  node: string;
  unanswered_nodes: string[];
  store_error: string;
  warnings: string[];
  queue: {
    mode: Enum;
    queued: number;
    running: number;
    max_running: number;
    backoffs: { tenant: string; agent: string; failures: number; until: Timestamp }[];
  };
  budget?: { limit_usd?: number; charged_usd: number; reserved_usd: number };
  store?: { stored_bytes: Uint64; quota_bytes?: Uint64; free_bytes: Uint64 };
}
interface Activity {
  endings: { state: Enum; reason: Enum; sessions: Uint64 }[];
  truncated: boolean;
  days: { day: string; charged_usd: number }[];
  last_output_times: Record<string, Timestamp>;
  busy_tenants: { tenant: string; queued: number; running: number }[];
  unanswered_nodes: string[];
}
interface StyleCatalogue {
  levels: Enum[];
  error: string;
}
interface ChatStyleList {
  styles: {
    chat: string;
    stored_level: Enum;
    level: Enum;
    reason: Enum;
    observations: { turns: Uint64 }[];
  }[];
  next_page_token: string;
  unanswered_nodes: string[];
}
interface Pin {
  name: string;
  state: Enum;
  pinned_sha256: string;
  error: string;
  check?: { failures: string[] };
}
interface SessionList {
  sessions: Session[];
  next_page_token: string;
  unanswered_nodes: string[];
}

/** Each method's response. */
interface Responses {
  "ArtifactService/ReadArtifact": { offset: Uint64; data: Base64; end_offset: Uint64 };
  "CanaryService/GetCanary": { report: CanaryReport };
  "CanaryService/HaltArm": { canary: Canary };
  "CanaryService/ListCanaries": { canaries: Canary[] };
  "ClusterService/DrainNode": { node: ClusterNode };
  "ClusterService/ListNodes": { nodes: ClusterNode[] };
  "DaemonService/GetActivity": Activity;
  "DaemonService/GetStatus": DaemonStatus;
  "DaemonService/ListPins": { pins: Pin[] };
  "SessionService/CancelSession": { session: Session };
  "SessionService/GetSession": { session: Session };
  "SessionService/ListSessions": SessionList;
  "SessionService/WatchSession": { cursor: string; event?: SessionEvent; session?: Session };
  "StyleService/ChangeChatStyle": object;
  "StyleService/GetStyleCatalogue": StyleCatalogue;
  "StyleService/ListChatStyles": ChatStyleList;
}
