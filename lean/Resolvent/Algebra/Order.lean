import Resolvent.Algebra.Sum

/-! Ordered fields, absolute values, the sup norm, and inequalities between sums. -/

namespace Resolvent
open Lean.Grind Std

/-- Core Lean's classes for a linearly ordered field, under one name. The rationals and the reals are such fields. -/
class OrderedField (R : Type) extends Field R, LE R, LT R, IsLinearOrder R, LawfulOrderLT R, OrderedRing R where
  [decidableLE : DecidableLE R]

attribute [implicit_reducible, instance] OrderedField.decidableLE

instance : OrderedField Rat where

export OrderedRing (mul_nonneg mul_pos mul_le_mul_of_nonneg_left mul_le_mul_of_nonneg_right)

variable {R : Type} [OrderedField R] {n : Nat}

theorem le_div_iff {a b c : R} (h : 0 < c) : a ≤ b / c ↔ a * c ≤ b := by
  rw [Field.div_eq_mul_inv, Field.IsOrdered.le_mul_inv_iff_mul_le _ _ h]

theorem div_le_iff {a b c : R} (h : 0 < c) : a / c ≤ b ↔ a ≤ b * c := by
  rw [← Field.IsOrdered.mul_le_mul_iff_of_pos_right h, Field.div_mul_cancel (by grind)]

theorem div_nonneg {a b : R} (ha : 0 ≤ a) (hb : 0 ≤ b) : 0 ≤ a / b := by
  rw [Field.div_eq_mul_inv]
  exact mul_nonneg ha (Field.IsOrdered.inv_nonneg_iff.mpr hb)

def abs (a : R) : R := if 0 ≤ a then a else -a

macro:max atomic("|" noWs) a:term noWs "|" : term => `(abs $a)

theorem abs_nonneg (a : R) : 0 ≤ |a| := by grind [abs]

theorem abs_of_nonneg {a : R} (h : 0 ≤ a) : |a| = a := if_pos h

theorem abs_le {a c : R} : |a| ≤ c ↔ -c ≤ a ∧ a ≤ c := by grind [abs]

theorem abs_add_le (a b : R) : |a + b| ≤ |a| + |b| := by grind [abs]

theorem abs_mul (a b : R) : |a * b| = |a| * |b| := by
  have nonneg := mul_nonneg (abs_nonneg a) (abs_nonneg b)
  have : |a| * |b| = a * b ∨ |a| * |b| = -(a * b) := by grind [abs]
  generalize |a| * |b| = product at *
  grind [abs]

theorem abs_div (a : R) {b : R} (h : 0 ≤ b) : |a / b| = |a| / b := by
  simp only [Field.div_eq_mul_inv, abs_mul, abs_of_nonneg (Field.IsOrdered.inv_nonneg_iff.mpr h)]

theorem sum_div (f : Fin n → R) (c : R) : ∑ i, f i / c = sum f / c := by
  simp only [Field.div_eq_mul_inv, sum_mul]

theorem sum_le_sum {f g : Fin n → R} (h : ∀ i, f i ≤ g i) : sum f ≤ sum g := by
  induction n with
  | zero => exact le_refl _
  | succ n ih =>
    have := ih fun i => h i.succ
    have := h 0
    grind [sum_succ]

theorem sum_nonneg {f : Fin n → R} (h : ∀ i, 0 ≤ f i) : 0 ≤ sum f := by
  have := sum_le_sum h
  rwa [sum_eq_zero fun _ => rfl] at this

theorem single_le_sum {f : Fin n → R} (h : ∀ i, 0 ≤ f i) (i : Fin n) : f i ≤ sum f := by
  rw [← sum_ite_eq i f]
  exact sum_le_sum fun j => by grind

theorem sum_pos {f : Fin n → R} (h : ∀ i, 0 ≤ f i) (i : Fin n) (positive : 0 < f i) : 0 < sum f := by
  have := single_le_sum h i
  grind

theorem abs_sum_le (f : Fin n → R) : |sum f| ≤ ∑ i, |f i| := by
  induction n with
  | zero => simp only [sum]; grind [abs]
  | succ n ih =>
    have := ih fun i => f i.succ
    simp only [sum_succ]
    grind [abs_add_le]

/-- A set that is not empty has a member at which `f` is greatest. -/
theorem exists_greatest (f : Fin n → R) {member : Fin n → Prop} (nonempty : ∃ i, member i) :
    ∃ top, member top ∧ ∀ j, member j → f j ≤ f top := by
  induction n with
  | zero => exact nonempty.elim fun i => i.elim0
  | succ n ih =>
    have rest := ih (fun i => f i.succ) (member := fun i => member i.succ)
    simp only [Fin.exists_fin_succ, Fin.forall_fin_succ] at nonempty ⊢
    by_cases others : ∃ i : Fin n, member i.succ
    · obtain ⟨top, _, _⟩ := rest others
      by_cases member 0 ∧ f top.succ ≤ f 0
      · exact .inl (by grind)
      · exact .inr ⟨top, by grind⟩
    · grind

/-- The sup norm, max |xᵢ|. It is 0 for the empty vector. -/
def maxAbs : {n : Nat} → (Fin n → R) → R
  | 0, _ => 0
  | _ + 1, x =>
    let rest := maxAbs fun i => x i.succ
    if rest ≤ |x 0| then |x 0| else rest

theorem maxAbs_le_iff {x : Fin n → R} {c : R} : maxAbs x ≤ c ↔ 0 ≤ c ∧ ∀ i, |x i| ≤ c := by
  induction n with
  | zero => simp [maxAbs]
  | succ n ih =>
    have := @ih fun i => x i.succ
    simp only [maxAbs, Fin.forall_fin_succ]
    grind

theorem maxAbs_nonneg (x : Fin n → R) : 0 ≤ maxAbs x := (maxAbs_le_iff.mp (le_refl _)).1

theorem abs_le_maxAbs (x : Fin n → R) (i : Fin n) : |x i| ≤ maxAbs x := (maxAbs_le_iff.mp (le_refl _)).2 i

end Resolvent
