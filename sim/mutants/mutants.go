package main

// A mutant replaces the one place in a file that reads right with wrong.
type mutant struct{ name, file, right, wrong string }

const internal = "core/internal/"

var mutants = []mutant{
	{
		"take in a stranger's connection", internal + "access/access.go",
		"if g.Verdict(node, shown) != wire.Admitted {", "if false {",
	},
	{
		"keep the records of a former identity", internal + "access/access.go",
		"replica.SetAccess(wire.Access{})", "",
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
		"wait for ever for a cache that is lost", internal + "dispatch/delegate.go",
		"case d.read > d.arrived:", "case false:",
	},
	{
		"take a linked instance's work for a stall", internal + "dispatch/delegate.go",
		"helped(now, d.Runner)", "_ = helped",
	},
	{
		"wait for a linked instance that has stalled", internal + "dispatch/delegate.go",
		"case ds.out.Due(now, max(d.movedAt, d.cameAt).Add(stillLimit)):", "case false:",
	},
	{
		"go on prefilling for a request that has gone", internal + "dispatch/delegate.go",
		"if closes && d.request != nil {", "if false {",
	},
	{
		"measure while serving", internal + "survey/survey.go",
		"if !s.measuring && !working {", "if !s.measuring {",
	},
	{
		"keep to the fastest address when it fails", internal + "planner/assign.go",
		"Cautious: failedToConnect(instance)", "Cautious: false && failedToConnect(instance)",
	},
	{
		"wait for a cable that is gone", internal + "planner/assign.go",
		"return []wire.Options{asked, ring}", "return []wire.Options{asked}",
	},
	{
		"blame the rank whose ring broke", internal + "worker/worker.go",
		"r.brokenAt.Add(causeWait)", "r.brokenAt",
	},
	{
		"ignore the ring's abort line", internal + "watchdog/stderr.go",
		"else if ringAborted.MatchString(line)", "else if false",
	},
	{
		"wait for a stuck runner's reply before killing it", internal + "worker/worker.go",
		"\tif r.runner != 0 {\n", "\tif r.runner != 0 && r.Failure == nil && (failure == nil || failure.Cause != wire.CauseFrozen) {\n",
	},
	{
		"take a heartbeat for progress", internal + "watchdog/watchdog.go",
		"{ w.beatAt = now }", "{ w.beatAt, w.movedAt = now, now }",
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
		"r.brokenRing == nil {\n\t\tw.fail(r, &wire.Failure{Cause: wire.CauseExit, Detail: \"the runner ended",
		"r.brokenRing == nil && in.Status != \"exit status 0\" {\n\t\tw.fail(r, &wire.Failure{Cause: wire.CauseExit, Detail: \"the runner ended",
	},
	{
		"accept a stale generation's runner", internal + "worker/events.go",
		"if r.runner == runner {", "if r.runner >= runner {",
	},
	{
		"accept a stale generation's report", "core/wire/reading.go",
		"report.Assignment.Generation == g", "report.Assignment.Generation.Session == g.Session",
	},
	{
		"serve before every rank is ready", internal + "worker/worker.go",
		"(r.index > 0 || !slices.ContainsFunc(situation.Phases[1:], unready))", "true",
	},
	{
		"ignore which replica holds a prefix", internal + "dispatch/route.go",
		"longestHeld(marks, report.Prefixes)", "longestHeld(marks[:0], report.Prefixes)",
	},
	{
		"lend memory that is promised", internal + "worker/budget.go",
		"spare -= a.Shards[a.Rank(member)].Bytes", "",
	},
	{
		"acknowledge before storing", internal + "command/desk.go",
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
		"answer before former members have rejoined", internal + "command/desk.go",
		" && len(d.log.State().Expected) == 0", "",
	},
	{
		"take a new master's refusal as final", internal + "command/client.go",
		"refusal != nil && call.strayed", "refusal != nil && false",
	},
	{
		"let a wish outrank its tombstone", internal + "reducer/reducer.go",
		"return deleted\n", "return !deleted\n",
	},
	{
		"apply entries across a gap", internal + "replication/replica.go",
		"if entry.Index > r.State.Index+1 {\n\t\t\treturn false", "if entry.Index > r.State.Index+1 {\n\t\t\tr.apply(entry)",
	},
	{
		"let a newcomer lead without looking", internal + "election/election.go",
		"e.seek(now.Add(lookTime))", "e.seek(now)",
	},
	{
		"blame peers after sleeping", "core/node.go",
		"if late > lateLimit {", "if false {",
	},
	{
		"forget the memory already promised", internal + "planner/room.go",
		"bytes -= shard.Bytes", "",
	},
	{
		"take any network for an RDMA mesh", internal + "placement/placement.go",
		"!r.RDMA || from.device(to) != \"\"", "true",
	},
	{
		"promise no memory to the draft", internal + "placement/placement.go",
		"shards[0].Bytes += s.draft.Bytes", "",
	},
	{
		"stop a joining node's healthy runners", internal + "planner/welcome.go",
		" && p.worthAdopting(&offered) {", " && false {",
	},
	{
		"never reset the count of failures", internal + "planner/planner.go",
		"report.Proven && instance.Failures > 0", "report.Proven && false",
	},
	{
		"let requests park a model", internal + "planner/planner.go",
		"!report.Tried || instance.Failures < shunAfter", "true",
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
		"r.demands = r.loads || p.onDemand", "r.demands = r.loads || (p.onDemand && len(p.ready) == 0)",
	},
	{
		"evict the most recently used first", internal + "planner/room.go",
		"range r.Idle {", "range slices.Backward(r.Idle) {",
	},
	{
		"evict more than makes room", internal + "planner/room.go",
		"evicts = fewer", "_ = fewer",
	},
	{
		"load once for each node that asks", internal + "planner/demand.go",
		"!p.wished(demand.Model, true)", "!p.wished(demand.Model, false)",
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
		"instance.Parked && !r.demands", "false",
	},
	{
		"drop a newcomer's on-demand instances", "core/session.go",
		"peer, join.OnDemand)", "peer, nil)",
	},
	{
		"bring an unloaded model back after sleeping", internal + "planner/welcome.go",
		"p.unload(instance, \"its node does not run it\")", "continue",
	},
	{
		"keep a runner whose memory is promised away", internal + "planner/welcome.go",
		"wished && p.crowdedOut(&offered, peer)", "false",
	},
	{
		"unload what a user has asked to stay", internal + "planner/commands.go",
		"p.record(old.ID, old.OnDemand.Wish)", "",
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
		"take a file from the hub before a rival claim can arrive", internal + "transfer/claims.go",
		"claimWait = 300 * time.Millisecond", "claimWait = 0 * time.Millisecond",
	},
	{
		"go back to a source that has just failed", internal + "transfer/fetch.go",
		"failure{source, now})", "failure{effect.Source{}, now})",
	},
	{
		"give up at the hub's first failure", internal + "transfer/fetch.go",
		"f.hubless || why.Final", "true",
	},
	{
		"delete a model that is in use", internal + "transfer/duties.go",
		"case inUse:", "case false:",
	},
	{
		"give a rank the files of another commit", internal + "transfer/transfer.go",
		"f == nil || f.weights().Clashes(card)", "f == nil",
	},
	{
		"replace a rank's files for a pull", internal + "transfer/transfer.go",
		"card = part.Card", "_ = part.Card",
	},
	{
		"never take an edited configuration", internal + "transfer/claims.go",
		"AsIs: asIs}", "AsIs: asIs && false}",
	},
	{
		"go on serving damaged weights", internal + "worker/supplies.go",
		"r != nil && in.Err != \"\"", "r != nil && false",
	},
	{
		"end a pull before the copies are verified", internal + "transfer/pulls.go",
		"case busy:", "case busy && false:",
	},
	{
		"mend again and again", internal + "transfer/mend.go",
		"false, now.Add(mendEvery)", "false, now.Add(time.Second)",
	},
	{
		"refuse a request while its model is being mended", internal + "dispatch/route.go",
		"\tcase mending:\n", "",
	},
	{
		"keep an instance whose context is another", internal + "planner/commands.go",
		"wish.Limited && wish.Context == place.Context", "wish.Limited",
	},
	{
		"let a share grow without room", internal + "transfer/claims.go",
		"Shares: f.shares, AsIs", "AsIs",
	},
	{
		"put two commits of a model on one node", internal + "planner/room.go",
		" && !slices.Contains(rivals, peer.Node)", "",
	},
	{
		"load on demand on any backend", internal + "planner/demand.go",
		"card = wire.Catalog{}.Restrict(state, card)", "",
	},
	{
		"believe that twins differ in speed", internal + "planner/room.go",
		"r.bandwidth(peer)", "peer.Reading.Bandwidth",
	},
}
