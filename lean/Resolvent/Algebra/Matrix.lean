import Resolvent.Algebra.Sum

/-! Matrices as functions on `Fin n`. The square ones form a ring, so results about rings apply to them. -/

namespace Resolvent
open Lean.Grind

@[implicit_reducible] def Matrix (R : Type) (m n : Nat) := Fin m → Fin n → R

namespace Matrix

variable {R : Type} {l m n p : Nat}

@[ext] theorem ext {A B : Matrix R m n} (h : ∀ i j, A i j = B i j) : A = B := funext fun i => funext (h i)

instance [DecidableEq R] : DecidableEq (Matrix R m n) := fun _ _ => decidable_of_iff _ Matrix.ext_iff.symm

section Ring
variable [Ring R]
attribute [local instance] Semiring.natCast Ring.intCast

def diagonal (d : Fin n → R) : Matrix R n n := fun i j => if i = j then d i else 0

def mul (A : Matrix R l m) (B : Matrix R m n) : Matrix R l n := fun i k => ∑ j, A i j * B j k

def mulVec (A : Matrix R m n) (x : Fin n → R) : Fin m → R := fun i => ∑ j, A i j * x j

infixr:73 " *ᵥ " => mulVec

instance : SMul R (Matrix R m n) := ⟨fun c A i j => c * A i j⟩

theorem mul_assoc (A : Matrix R l m) (B : Matrix R m n) (C : Matrix R n p) : mul (mul A B) C = mul A (mul B C) := by
  ext i j
  simp only [mul, sum_mul, mul_sum, Semiring.mul_assoc]
  exact sum_comm _

theorem diagonal_mulVec (d x : Fin n → R) (i : Fin n) : (diagonal d *ᵥ x) i = d i * x i := by
  rw [mulVec, sum_eq_single i (by simp +contextual [diagonal, Ne.symm, Semiring.zero_mul]), diagonal, if_pos rfl]

theorem diagonal_mul (d : Fin m → R) (A : Matrix R m n) (i j) : mul (diagonal d) A i j = d i * A i j :=
  diagonal_mulVec d (A · j) i

theorem mul_diagonal (A : Matrix R m n) (d : Fin n → R) (i j) : mul A (diagonal d) i j = A i j * d j := by
  rw [mul, sum_eq_single j (by simp +contextual [diagonal, Semiring.mul_zero]), diagonal, if_pos rfl]

def pow (A : Matrix R n n) : Nat → Matrix R n n
  | 0 => diagonal fun _ => 1
  | k + 1 => mul (pow A k) A

instance : Ring (Matrix R n n) where
  add A B i j := A i j + B i j
  sub A B i j := A i j - B i j
  neg A i j := -A i j
  mul := mul
  npow := ⟨pow⟩
  ofNat k := ⟨diagonal fun _ => OfNat.ofNat k⟩
  natCast := ⟨fun k => diagonal fun _ => OfNat.ofNat k⟩
  intCast := ⟨fun k => diagonal fun _ => k⟩
  nsmul := ⟨fun k A i j => OfNat.ofNat k * A i j⟩
  zsmul := ⟨fun k A i j => k * A i j⟩
  add_zero A := ext fun i j => show A i j + (if i = j then 0 else 0) = A i j by grind
  add_comm _ _ := ext fun _ _ => Semiring.add_comm ..
  add_assoc _ _ _ := ext fun _ _ => Semiring.add_assoc ..
  mul_assoc := mul_assoc
  mul_one A := ext fun i j => (mul_diagonal A _ i j).trans (Semiring.mul_one _)
  one_mul A := ext fun i j => (diagonal_mul _ A i j).trans (Semiring.one_mul _)
  left_distrib _ _ _ := ext fun _ _ => (sum_congr fun _ => Semiring.left_distrib ..).trans (sum_add ..)
  right_distrib _ _ _ := ext fun _ _ => (sum_congr fun _ => Semiring.right_distrib ..).trans (sum_add ..)
  zero_mul A := ext fun i j => (diagonal_mul _ A i j).trans ((Semiring.zero_mul _).trans (ite_self _).symm)
  mul_zero A := ext fun i j => (mul_diagonal A _ i j).trans ((Semiring.mul_zero _).trans (ite_self _).symm)
  pow_zero _ := rfl
  pow_succ _ _ := rfl
  ofNat_succ k := ext fun i j =>
    show diagonal _ i j = diagonal (fun _ => OfNat.ofNat k) i j + diagonal (fun _ => (1 : R)) i j by
      unfold diagonal
      split <;> simp only [Semiring.ofNat_succ k, Semiring.add_zero]
  nsmul_eq_natCast_mul k A := ext fun i j => (diagonal_mul (fun _ => OfNat.ofNat k) A i j).symm
  neg_add_cancel _ := ext fun _ _ => (Ring.neg_add_cancel _).trans (ite_self _).symm
  sub_eq_add_neg _ _ := ext fun _ _ => Ring.sub_eq_add_neg ..
  neg_zsmul k A := ext fun i j =>
    show ((-k : Int) : R) * A i j = -(k * A i j) by rw [Ring.intCast_neg, Ring.neg_mul]
  zsmul_natCast_eq_nsmul k A := ext fun i j => congrArg (· * A i j) (Ring.intCast_ofNat k)
  intCast_ofNat k := congrArg (fun c => diagonal fun _ => c) (Ring.intCast_ofNat k)
  intCast_neg k := ext fun i j =>
    show ite .. = -ite .. by split <;> simp only [Ring.intCast_neg, AddCommGroup.neg_zero]

variable (A B : Matrix R n n) (x y : Fin n → R) (c : R) (i j : Fin n)

theorem zero_apply : (0 : Matrix R n n) i j = 0 := ite_self _
theorem one_apply : (1 : Matrix R n n) i j = if i = j then 1 else 0 := rfl
theorem add_apply : (A + B) i j = A i j + B i j := rfl
theorem sub_apply : (A - B) i j = A i j - B i j := rfl
theorem smul_apply : (c • A) i j = c * A i j := rfl

theorem one_mulVec : (1 : Matrix R n n) *ᵥ x = x :=
  funext fun i => (diagonal_mulVec _ x i).trans (Semiring.one_mul _)

theorem zero_mulVec : ((0 : Matrix R n n) *ᵥ x) i = 0 := (diagonal_mulVec _ x i).trans (Semiring.zero_mul _)

theorem add_mulVec : ((A + B) *ᵥ x) i = (A *ᵥ x) i + (B *ᵥ x) i := by
  simp only [mulVec, add_apply, Semiring.right_distrib, sum_add]

theorem sub_mulVec : ((A - B) *ᵥ x) i = (A *ᵥ x) i - (B *ᵥ x) i := by
  simp only [mulVec, sub_apply, ← sum_sub]
  exact sum_congr fun _ => by grind

theorem smul_mulVec : ((c • A) *ᵥ x) i = c * (A *ᵥ x) i := by
  simp only [mulVec, smul_apply, mul_sum, Semiring.mul_assoc]

theorem mulVec_add (A : Matrix R m n) (i : Fin m) : (A *ᵥ fun j => x j + y j) i = (A *ᵥ x) i + (A *ᵥ y) i := by
  simp only [mulVec, Semiring.left_distrib, sum_add]

theorem mulVec_sub : (A *ᵥ fun j => x j - y j) i = (A *ᵥ x) i - (A *ᵥ y) i := by
  simp only [mulVec, ← sum_sub]
  exact sum_congr fun _ => by grind

theorem mulVec_neg : (A *ᵥ fun j => -x j) i = -(A *ᵥ x) i := by
  have := sum_mul (fun j => A i j * x j) (-1)
  simpa only [mulVec, Ring.mul_neg, Semiring.mul_one] using this.symm

theorem mulVec_mulVec (A : Matrix R l m) (B : Matrix R m n) : A *ᵥ B *ᵥ x = mul A B *ᵥ x :=
  funext fun i => congrFun (congrFun (mul_assoc A B fun j (_ : Fin 1) => x j).symm i) 0

theorem mul_mulVec : (A * B) *ᵥ x = A *ᵥ B *ᵥ x := (mulVec_mulVec x A B).symm

theorem smul_zero : c • (0 : Matrix R n n) = 0 := ext fun i j => by rw [smul_apply, zero_apply, Semiring.mul_zero]

theorem smul_mul : c • A * B = c • (A * B) := ext fun i j => smul_mulVec A (B · j) c i

end Ring

theorem mulVec_smul [CommRing R] (A : Matrix R m n) (x : Fin n → R) (c : R) (i : Fin m) :
    (A *ᵥ fun j => c * x j) i = c * (A *ᵥ x) i := by
  simp only [mulVec, mul_sum]
  exact sum_congr fun _ => by grind

theorem mul_smul [CommRing R] (A B : Matrix R n n) (c : R) : A * c • B = c • (A * B) :=
  ext fun i j => mulVec_smul A (B · j) c i

end Matrix
end Resolvent
