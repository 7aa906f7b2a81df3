// A graded ball:  gmsh -3 ball.geo -setnumber radius 15 -setnumber size 0.1
DefineConstant[
  radius = 12,
  size = radius / 80,  // of the cells at the centre
  growth = 0.24,       // the cell size over the distance, away from the centre
  cx = 0, cy = 0, cz = 0
];
SetFactory("OpenCASCADE");

// In a plain ball gmsh ignores a steep size field; concentric spheres make it obey.
shells = Max(1, Round(Log(radius / (2.5 * size)) / Log(2)));
For i In {0 : shells}
  Sphere(i + 1) = {cx, cy, cz, radius * (2.5 * size / radius)^(1 - i / shells)};
EndFor
BooleanFragments{ Volume{:}; Delete; }{}
middle = newp;
Point(middle) = {cx, cy, cz};
Point{middle} In Volume{1};
Physical Volume("domain") = Volume{:};

r = Sprintf("Sqrt((x - (%.15g))^2 + (y - (%.15g))^2 + (z - (%.15g))^2)", cx, cy, cz);
Field[1] = MathEval;
Field[1].F = StrCat(Sprintf("Sqrt(%g^2 + (%g * ", size, growth), r, ")^2) * (1 + ", r, Sprintf(" / %g)", radius / 2));
Background Field = 1;
Mesh.MeshSizeExtendFromBoundary = 0;
Mesh.MeshSizeFromPoints = 0;
