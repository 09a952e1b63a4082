import Lean

/-!
Audits every file under `Resolvent/`, once it is built. Nothing is listed by hand.

* Every declaration, private and generated ones too, rests on Lean's three standard axioms alone.
* Every result that has hypotheses is applied under `Resolvent/Instances/`, in a statement that has none.
* The tables of `docs/proofs.md` name exactly the results.

A result is a public theorem outside `Resolvent/Algebra/` and `Resolvent/Instances/`.
-/

open Lean Meta

def standardAxioms := [``propext, ``Classical.choice, ``Quot.sound]

def manual : System.FilePath := ".." / "docs" / "proofs.md"

structure Entry where
  info : ConstantInfo
  module : Name

def sourceModules : IO (Array Name) := do
  let files ← System.FilePath.walkDir "." fun folder => return folder != "." / ".lake" && folder != "." / "Tools"
  (files.filter (·.extension == some "lean")).mapM fun file => do
    let parts := (file.withExtension "").components.drop 1
    unless parts matches "Resolvent" :: _ :: _ do
      throw (.userError s!"{file} is not built. Move it under Resolvent/.")
    return parts.foldl .str .anonymous

def entriesOf (env : Environment) (modules : Array Name) : Array Entry :=
  (env.header.moduleNames.zip env.header.moduleData).flatMap fun (module, data) =>
    if modules.contains module then data.constants.map ({ info := ·, module }) else #[]

def Entry.isUnder (entry : Entry) (folder : Name) : Bool := (`Resolvent ++ folder).isPrefixOf entry.module

def Entry.shortName (entry : Entry) : String := toString (entry.info.name.replacePrefix `Resolvent .anonymous)

/-- Lemmas that Lean generates have no place in the source. -/
def Entry.isPublicTheorem (entry : Entry) : MetaM Bool :=
  return entry.info matches .thmInfo _ && !isPrivateName entry.info.name
    && (← findDeclarationRangesCore? entry.info.name).isSome

def Entry.hasHypotheses (entry : Entry) : MetaM Bool :=
  forallTelescope entry.info.type fun binders _ => binders.anyM isProof

def axiomFaults (entries : Array Entry) : MetaM (Array String) :=
  entries.filterMapM fun { info, module } => do
    let extra := (← collectAxioms info.name).filter (!standardAxioms.contains ·)
    return if extra.isEmpty then none else s!"{module}: {privateToUserName info.name} depends on {extra.toList}"

def instanceFaults (entries results : Array Entry) : MetaM (Array String) := do
  let instances ← entries.filterM fun entry =>
    return entry.isUnder `Instances && (← entry.isPublicTheorem) && !(← entry.hasHypotheses)
  let applied := instances.flatMap fun entry => (entry.info.value! (allowOpaque := true)).getUsedConstants
  let untried ← results.filterM fun result => return (← result.hasHypotheses) && !applied.contains result.info.name
  return untried.map (s!"{·.shortName} may be vacuous: apply it to rational numbers under Resolvent/Instances/")

def manualFaults (results : Array Entry) : IO (Array String) := do
  let rows := (← IO.FS.lines manual).filter (·.startsWith "| `")
  let listed := rows.map fun row => (row.splitOn "`")[1]!
  let proved := results.map (·.shortName)
  return (proved.filter (!listed.contains ·)).map (s!"{·} has no row in {manual}")
    ++ (listed.filter (!proved.contains ·)).map (s!"{·} has a row in {manual}, but is not a result")

def audit (entries : Array Entry) : MetaM UInt32 := do
  let results ← entries.filterM fun entry =>
    return !entry.isUnder `Algebra && !entry.isUnder `Instances && (← entry.isPublicTheorem)
  let faults := (← axiomFaults entries) ++ (← instanceFaults entries results) ++ (← manualFaults results)
  for fault in faults do IO.eprintln fault
  unless faults.isEmpty do return 1
  IO.println s!"{results.size} results, and all {entries.size} declarations, use only {standardAxioms}."
  return 0

unsafe def main : IO UInt32 := do
  enableInitializersExecution -- loads the axioms that Lean recorded for each import, which saves a long search
  initSearchPath (← findSysroot)
  let modules ← sourceModules
  let env ← importModules (modules.map ({ module := · })) {} (loadExts := true)
  let context := { fileName := "Audit.lean", fileMap := default, maxHeartbeats := 0 }
  return (← (audit (entriesOf env modules)).run'.toIO context { env }).1
