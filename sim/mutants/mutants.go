package main

// A mutant replaces the one place in a file that reads right with wrong.
type mutant struct{ name, file, right, wrong string }

const internal = "core/internal/"

var mutants = []mutant{
	{
		"start a job before its adapter is here", internal + "dispatch/adapters.go",
		`return dir, dir != ""`, `return dir, err == ""`,
	},
	{
		"forget the aliases in a failover", internal + "replication/log.go",
		`former.Aliases,`, `nil,`,
	},
	{
		"let an older alias replace a newer one", internal + "reducer/reducer.go",
		`held.Version.Compare(alias.Version) >= 0`, `held.Version.Compare(alias.Version) == 0`,
	},
	{
		"let an alias hide a model", internal + "planner/aliases.go",
		`hidden != "" {`, `false {`,
	},
	{
		"show a key the requests of others", internal + "dispatch/summaries.go",
		`(!query.AnyKey && r.Prompt.CacheSalt != query.Key) || `, ``,
	},
	{
		"tell a repeated cancellation that there was no request", internal + "query/server.go",
		`case done >= 0:`, `case false:`,
	},
	{
		"ask a node only once", internal + "query/client.go",
		`} else if again {`, `} else if false {`,
	},
	{
		"give a runner a port that another program has", internal + "planner/ports.go",
		"if held && ", "if _ = held; ",
	},
	{
		"wait for the silence of a node whose process has ended", internal + "peers/paths.go",
		`p.refused, p.refusedAt = true, now`, ``,
	},
	{
		"take a firewall's refusal for a process that has ended", internal + "peers/paths.go",
		` && p.answers && !p.refused`, ` && !p.refused`,
	},
	{
		"wait for a connection that has backed off", internal + "peers/paths.go",
		`if addr != "" {`, `if cluster.RelayOf(addr) != "" {`,
	},
	{
		"look for a peer only at the address that has failed", internal + "peers/paths.go",
		`if port != 0 {`, `if false {`,
	},
	{
		"stay with a relay when a direct path is back", internal + "peers/paths.go",
		`m.ping(now, peer, directEvery)`, ``,
	},
	{
		"relay only links that have once worked", internal + "peers/paths.go",
		`m.relayToMissing()`, ``,
	},
	{
		"insist on a relay that refuses", internal + "peers/relays.go",
		`m.relayTries[node]++`, ``,
	},
	{
		"take any relay, however slow", internal + "peers/relays.go",
		`legTime(first) + legTime(second)`, `0 * (legTime(first) + legTime(second))`,
	},
	{
		"leave the output of a replaced connection to the next renewal", internal + "dispatch/resend.go",
		`h.out.Send(resent, owner)`, ``,
	},
	{
		"keep a channel to the address that it was placed on", internal + "worker/routes.go",
		`} else if !onOneMachine(its) {`, `} else if its.Relayed {`,
	},
	{
		"listen for no tunnel when a link has become relayed", internal + "worker/routes.go",
		`cluster.RelayOf(backwards.Addr) != ""`, `backwards.Addr == ""`,
	},
	{
		"place as if a relay cost nothing", internal + "planner/paths.go",
		`= link.Fastest.Latency, link.Fastest.BytesPerSecond`, `= 0, link.Fastest.BytesPerSecond`,
	},
	{
		"wait for ever for a channel that is down", internal + "watchdog/channel.go",
		"if severed < 0 {", "if true {",
	},
	{
		"add up a channel's outages", internal + "watchdog/channel.go",
		"w.severedAt = mono.Never", "",
	},
	{
		"take one end's word that a channel is down", internal + "worker/channel.go",
		" && slices.Contains(report.Unreachable, r.index)", "",
	},
	{
		"believe the last word of a runner that holds the GIL", internal + "worker/channel.go",
		"if !r.watch.Beating(now) {", "if false {",
	},
	{
		"take an outage for a slow step", internal + "worker/channel.go",
		"r.watch.Interrupted()", "",
	},
	{
		"kill the ranks that survive a failure", internal + "worker/detached.go",
		"if !r.loaded ||", "if true ||",
	},
	{
		"keep a runner that may be stuck", "core/cluster/failure.go",
		"f.Cause == CauseStalled || ", "",
	},
	{
		"keep caches that damaged weights have fed", "core/cluster/failure.go",
		" || f.Cause == CauseSetup", "",
	},
	{
		"leave a successor with the budget that it had on standby", internal + "worker/start.go",
		"r.watch, r.budget = watchdog.New(now), nil", "r.watch = watchdog.New(now)",
	},
	{
		"trust a runner whose files were found damaged while it was detached", internal + "worker/start.go",
		`r.damage != ""`, "false",
	},
	{
		"give a rank that loads alone only the time to connect", internal + "watchdog/watchdog.go",
		"l.phase != cluster.Connecting || !loading", "true",
	},
	{
		"keep a detached runner beside a new one", internal + "worker/start.go",
		"return !w.hasHeir(d, state)", "return false",
	},
	{
		"give a runner a stage with other layers", "core/cluster/assignment.go",
		" && a.Shards[is].EndLayer == former.Shards[was].EndLayer", "",
	},
	{
		"believe the phase of a generation that has ended", internal + "worker/events.go",
		"in.Restarts != r.restarts", "false",
	},
	{
		"forget the former layout with the former master", internal + "planner/repair.go",
		"return &peer.Status.Detached[i]", "return nil",
	},
	{
		"cut over before the caches have come", internal + "planner/moves.go",
		"migrated && report.Phase == cluster.Migrated", "migrated && report.Phase.OnStandby()",
	},
	{
		"wait for ever for lost caches", internal + "planner/moves.go",
		"m.progressAt.Add(migrationLimit)", "mono.Never",
	},
	{
		"retry a failing move at once", internal + "planner/moves.go",
		"m.retryAt = now.Add(m.retryWait)", "m.retryAt = now",
	},
	{
		"reserve no memory for a move", "core/cluster/state.go",
		"case instance.Next == nil:", "case instance.Next == nil || len(s.Members) > 0:",
	},
	{
		"move to a node that has only just come", internal + "planner/rebalance.go",
		"p.calm.since.Add(calmAfter)", "p.calm.since",
	},
	{
		"move as often as a node returns", internal + "planner/rebalance.go",
		"now, now.Add(m.cooldown)", "now, now",
	},
	{
		"move for any gain", internal + "planner/rebalance.go",
		"betterPercent = 75", "betterPercent = 99",
	},
	{
		"stop before the shards have moved", "core/departure.go",
		"if underWay {", "if false {",
	},
	{
		"take in a stranger's connection", internal + "access/access.go",
		"if g.Verdict(node, shown) != cluster.Admitted {", "if false {",
	},
	{
		"keep the records of a former identity", internal + "access/access.go",
		"replica.SetAccess(cluster.Access{})", "",
	},
	{
		"let a code be used twice", internal + "access/invitation.go",
		"\tg.invitation = nil\n", "",
	},
	{
		"allow any number of guesses", internal + "access/invitation.go",
		"len(i.guessers) >= MaxGuesses", "false",
	},
	{
		"keep whom a removed node has let in", internal + "access/members.go",
		"!next.Removed && ", "!(next.Removed && len(paired[s.to]) < 2) && ",
	},
	{
		"let a node's own record undo its removal", internal + "access/merge.go",
		"a.Removed = removed", "_ = removed",
	},
	{
		"keep the keys that a removed node has made", internal + "access/keys.go",
		"key.Revoked || !issuedBy(key, members)", "key.Revoked",
	},
	{
		"confirm a revocation before it is stored", internal + "access/calls.go",
		"case stored && (spread || !c.everywhere):", "case spread || !c.everywhere:",
	},
	{
		"send a prompt through a ring with a removed node", internal + "peers/peers.go",
		" && t.Admitted(a)", "",
	},
	{
		"show an entry that only one node has", internal + "responses/owner.go",
		"if r.owner.alone {", "if true {",
	},
	{
		"wait for a follower that has died", internal + "responses/owner.go",
		"if !responsive && s.enlistAnother", "if !responsive && !awaited && s.enlistAnother",
	},
	{
		"run a response from the node that accepted it", internal + "responses/run.go",
		"if !x.movable || !alive", "if true || !alive",
	},
	{
		"take over a response from its first token", internal + "responses/run.go",
		"r.tokens(), r.run)", "nil, r.run)",
	},
	{
		"take over with a shorter log", internal + "responses/follower.go",
		"behind := holds && len(r.entries) < m.Length", "behind := holds && len(r.entries) < m.Length && r.search == nil",
	},
	{
		"take over from an owner that another node hears", internal + "responses/follower.go",
		"q.outranked || m.Owned || behind ||", "q.outranked ||",
	},
	{
		"splice two sides' logs after a partition", internal + "responses/receive.go",
		" || agreed < r.committed()", " || agreed < 0",
	},
	{
		"tell of a deletion only once", internal + "responses/deletions.go",
		"(beat || d.announced < d.count)", "d.announced < d.count",
	},
	{
		"keep every response", internal + "responses/store.go",
		"\ts.evict(false)\n", "",
	},
	{
		"go on with a revoked key's response", internal + "responses/store.go",
		"if r.id.Key == key.Hash {", "if false {",
	},
	{
		"send large prompts all at once", internal + "dispatch/flow.go",
		"inFlight+size <= promptWindow", "true",
	},
	{
		"give every choice the first one's seed", internal + "dispatch/host.go",
		"whole.Job.Prompt.Seed = d.Job.Prompt.Seed", "",
	},
	{
		"send a retry away from its first try", internal + "dispatch/route.go",
		"\t\t\textra = mostExtraRequests\n", "",
	},
	{
		"wait for ever for a cache that is lost", internal + "dispatch/remoteprefill.go",
		"case d.prefilled > d.arrived:", "case false:",
	},
	{
		"take a linked instance's work for a stall", internal + "dispatch/remoteprefill.go",
		"progressed(now, d.Runner)", "_ = progressed",
	},
	{
		"wait for a linked instance that has stalled", internal + "dispatch/remoteprefill.go",
		"case ds.out.Due(now, max(d.progressAt, d.receivedAt).Add(stallLimit)):", "case false:",
	},
	{
		"go on prefilling for a request that has gone", internal + "dispatch/remoteprefill.go",
		"if closes && d.request != nil {", "if false {",
	},
	{
		"measure while serving", internal + "profiler/profiler.go",
		"if !s.measuring && !working {", "if !s.measuring {",
	},
	{
		"keep to the fastest address when it fails", internal + "planner/repair.go",
		"MeshAddrsOnly: failedToConnect(instance)", "MeshAddrsOnly: false && failedToConnect(instance)",
	},
	{
		"wait for a cable that is gone", internal + "planner/assign.go",
		"return []cluster.Options{asked, ring}", "return []cluster.Options{asked}",
	},
	{
		"blame the rank whose ring broke", internal + "worker/worker.go",
		"r.brokenAt.Add(causeWait)", "r.brokenAt",
	},
	{
		"ignore the ring's abort line", internal + "watchdog/stderr.go",
		"if d.Kind == cluster.RingAborted {", "if false {",
	},
	{
		"wait for a stuck runner's reply before killing it", internal + "worker/worker.go",
		"\tif r.runner != 0 {\n", "\tif r.runner != 0 && r.Failure == nil && (failure == nil || failure.Cause != cluster.CauseFrozen) {\n",
	},
	{
		"take a heartbeat for progress", internal + "watchdog/watchdog.go",
		"{ w.beatAt = now }", "{ w.beatAt, w.progressAt = now, now }",
	},
	{
		"judge total time, not progress", internal + "watchdog/watchdog.go",
		"s.Progress != w.last.Progress || startedUp", "startedUp",
	},
	{
		"take a quiet but working runner for frozen", internal + "watchdog/watchdog.go",
		"max(w.beatAt.Add(beatLimit), w.activeAt.Add(stillLimit))", "w.beatAt.Add(beatLimit)",
	},
	{
		"take exit status 0 for no failure", internal + "worker/events.go",
		"r.brokenRing == nil {\n\t\tw.fail(r, &cluster.Failure{Cause: cluster.CauseExit, Detail: \"the runner ended",
		"r.brokenRing == nil && in.Status != \"exit status 0\" {\n\t\tw.fail(r, &cluster.Failure{Cause: cluster.CauseExit, Detail: \"the runner ended",
	},
	{
		"accept a stale generation's runner", internal + "worker/events.go",
		"if r.runner == runner {", "if r.runner >= runner {",
	},
	{
		"accept a stale generation's report", "core/cluster/status.go",
		"report.Assignment.Generation == g", "report.Assignment.Generation.Session == g.Session",
	},
	{
		"serve before every rank is ready", internal + "worker/worker.go",
		"(r.index > 0 || !slices.ContainsFunc(observed.Phases[1:], unready))", "true",
	},
	{
		"ignore which replica holds a prefix", internal + "dispatch/route.go",
		"longestHeld(r.marks, report.Prefixes)", "longestHeld(r.marks[:0], report.Prefixes)",
	},
	{
		"lend memory that is promised", internal + "worker/budget.go",
		"promised.Add(&reserved[i], slackBytes)", "",
	},
	{
		"acknowledge before storing", internal + "command/server.go",
		"case t.index <= d.log.Committed():", "case true:",
	},
	{
		"wait for a member whose disk is full", internal + "replication/log.go",
		"if peer.Heartbeat.DiskError == \"\" {\n\t\t\tbyAll", "if true {\n\t\t\tbyAll",
	},
	{
		"acknowledge what no disk can store", internal + "replication/log.go",
		"return min(byAll, byOne)", "return byAll",
	},
	{
		"wait for a write that hangs", internal + "replication/replica.go",
		"r.out.Due(now, r.writeBy)", "false",
	},
	{
		"answer before former members have rejoined", internal + "command/server.go",
		" && len(d.log.State().Expected) == 0", "",
	},
	{
		"take a new master's error as final", internal + "command/client.go",
		"statusErr != nil && call.sentElsewhere", "statusErr != nil && false",
	},
	{
		"let a spec outrank its tombstone", internal + "reducer/reducer.go",
		"return deleted\n", "return !deleted\n",
	},
	{
		"apply entries across a gap", internal + "replication/replica.go",
		"if entry.Index > r.State.Index+1 {\n\t\t\treturn false", "if entry.Index > r.State.Index+1 {\n\t\t\tr.apply(entry)",
	},
	{
		"let a newcomer lead without looking", internal + "election/election.go",
		"e.seek(now.Add(discoveryWait))", "e.seek(now)",
	},
	{
		"blame peers after sleeping", "core/node.go",
		"if late > lateLimit {", "if false {",
	},
	{
		"forget the memory already promised", internal + "planner/capacity.go",
		"promised.Add(&reserved[i], 0)", "",
	},
	{
		"take any network for an RDMA mesh", internal + "placement/placement.go",
		` && from.device(to) != ""`, "",
	},
	{
		"promise no memory to the draft", internal + "placement/placement.go",
		"shards[0].Bytes += s.draft.Bytes", "",
	},
	{
		"stop a joining node's healthy runners", internal + "planner/adopt.go",
		" && p.worthAdopting(&offered) {", " && false {",
	},
	{
		"never reset the count of failures", internal + "planner/planner.go",
		"report.Proven && instance.Failures > 0", "report.Proven && false",
	},
	{
		"let requests park a model", internal + "planner/planner.go",
		"!report.Tried || instance.Failures < cluster.SuspectAfter", "true",
	},
	{
		"blame a request for failures that it has long got past", internal + "dispatch/owner.go",
		"r.failures = 0", "",
	},
	{
		"accept output at any position", internal + "dispatch/owner.go",
		" || output.Position != len(r.tokens)", "",
	},
	{
		"accept output of an earlier attempt", internal + "dispatch/owner.go",
		" || output.Attempt != r.attempt", "",
	},
	{
		"resume without the tokens so far", internal + "dispatch/owner.go",
		", Replay: slices.Clip(r.tokens)", "",
	},
	{
		"remember every job for ever", internal + "dispatch/host.go",
		"delete(h.byAttempt, attempt{j.Job.Request, j.Job.Attempt})", "j.state = finished",
	},
	{
		"never run a suspect request alone", internal + "dispatch/owner.go",
		"r.failures >= aloneAfter,", "false,",
	},
	{
		"evict a model that is answering", internal + "dispatch/route.go",
		"r.onDemand = r.needsInstance || p.onDemand", "r.onDemand = r.needsInstance || (p.onDemand && len(p.ready) == 0)",
	},
	{
		"evict the most recently used first", internal + "planner/capacity.go",
		"range r.Idle {", "range slices.Backward(r.Idle) {",
	},
	{
		"evict more than makes room", internal + "planner/capacity.go",
		"evicts = fewer", "_ = fewer",
	},
	{
		"load once for each node that asks", internal + "planner/ondemand.go",
		"!p.hasInstance(request.Model, true)", "!p.hasInstance(request.Model, false)",
	},
	{
		"download rather than wait for a turn", internal + "planner/assign.go",
		"err == nil || errors.Is(err, errInUse)", "errors.Is(err, nil)",
	},
	{
		"fail a request that races with an unload", internal + "dispatch/route.go",
		"state.Deleted(r.instance)", "r.sent",
	},
	{
		"refuse a request for its predecessors' failure", internal + "dispatch/route.go",
		"instance.Parked && !r.onDemand", "false",
	},
	{
		"drop a newcomer's on-demand instances", "core/session.go",
		"peer, join.OnDemand)", "peer, nil)",
	},
	{
		"bring an unloaded model back after sleeping", internal + "planner/adopt.go",
		"p.unload(instance, \"its node does not run it\")", "continue",
	},
	{
		"keep a runner whose memory is promised away", internal + "planner/adopt.go",
		"wanted && p.crowdedOut(&offered, peer)", "false",
	},
	{
		"unload what a user has asked to stay", internal + "planner/commands.go",
		"p.record(old.ID, old.OnDemand.Spec)", "",
	},
	{
		"take jobs without tokens for a stall", internal + "worker/events.go",
		"\t\t\tr.watch.Served(now)", "",
	},
	{
		"let counting hide a stall", internal + "worker/events.go",
		"served && !w.jobs.Generating(r.Assignment.Generation)", "served",
	},
	{
		"stop a download that a pull still wants", internal + "transfer/transfer.go",
		"t.pullsHere() {\n\t\twants", "t.pullsHere()[:0] {\n\t\twants",
	},
	{
		"take a file from the hub before a competing reservation can arrive", internal + "transfer/reservations.go",
		"reservationWait = 300 * time.Millisecond", "reservationWait = 0 * time.Millisecond",
	},
	{
		"go back to a source that has just failed", internal + "transfer/fetch.go",
		"sourceFailure{source, now})", "sourceFailure{effect.Source{}, now})",
	},
	{
		"give up at the hub's first failure", internal + "transfer/fetch.go",
		"f.peersOnly || why.Final", "true",
	},
	{
		"delete a model that is in use", internal + "transfer/commands.go",
		"case inUse:", "case false:",
	},
	{
		"give a rank the files of another commit", internal + "transfer/transfer.go",
		"f == nil || f.weights().Conflicts(card)", "f == nil",
	},
	{
		"replace a rank's files for a pull", internal + "transfer/transfer.go",
		"card = part.Card", "_ = part.Card",
	},
	{
		"never take an edited configuration", internal + "transfer/reservations.go",
		"AsIs: asIs}", "AsIs: asIs && false}",
	},
	{
		"go on serving damaged weights", internal + "worker/prepare.go",
		"r != nil && in.Err != \"\"", "r != nil && false",
	},
	{
		"end a pull before the copies are verified", internal + "transfer/pulls.go",
		"case busy:", "case busy && false:",
	},
	{
		"repair again and again", internal + "transfer/repair.go",
		"false, now.Add(repairEvery)", "false, now.Add(time.Second)",
	},
	{
		"refuse a request while its model is being repaired", internal + "dispatch/route.go",
		"\tcase repairing:\n", "",
	},
	{
		"keep an instance whose context is another", internal + "planner/commands.go",
		"spec.Limited && spec.Context == place.Context", "spec.Limited",
	},
	{
		"let a share grow without room", internal + "transfer/reservations.go",
		"Shares: f.shares, AsIs", "AsIs",
	},
	{
		"put two commits of a model on one node", internal + "planner/capacity.go",
		" && !slices.Contains(conflicts, peer.Node)", "",
	},
	{
		"load on demand on any backend", internal + "planner/ondemand.go",
		"card = cluster.Catalog{}.Restrict(state, card)", "",
	},
	{
		"believe that identical machines differ in speed", internal + "planner/capacity.go",
		"r.bandwidth(peer)", "peer.Status.Bandwidth",
	},
	{
		"believe in a GPU that llama.cpp cannot use", internal + "worker/prepare.go",
		"GPUBytes > 0 && len(llama.GPUs) == 0", "GPUBytes > 0 && false",
	},
	{
		"leave the GPU to an idle model", internal + "planner/capacity.go",
		"(err != nil || r.spills(plan.Shards))", "err != nil",
	},
}
