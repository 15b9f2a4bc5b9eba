# One run on a Ray cluster that KubeRay (1.6 or newer) makes for it and then removes.
# Push the image of deploy/Dockerfile to your registry, and name it at `image:` below.
apiVersion: v1
kind: ConfigMap
metadata:
  name: fedftrl-spec
data:
  # No engine.address: a run inside a Ray job joins that job's cluster.
  spec.toml: |
    rounds = 3000

    [topology]
    kind = "grid"
    agents = 16
---
# The run folder and its checkpoints outlive the cluster here.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fedftrl-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: fedftrl
spec:
  # Ray runs this on the head. Give each run a folder of its own.
  entrypoint: fedftrl run /specs/spec.toml --out /runs/first
  shutdownAfterJobFinishes: true
  # Time to `kubectl cp` the run folder from the head.
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0" # as in constraints.txt
    # KubeRay makes a Secret with a random token and hands it to every Ray container.
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          securityContext: &pod-security
            runAsNonRoot: true
            fsGroup: 1000
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: ray-head
              image: &image registry.example.com/fedftrl:latest
              securityContext: &container-security
                allowPrivilegeEscalation: false
                capabilities:
                  drop: [ALL]
              resources: &resources
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
              volumeMounts:
                - {name: spec, mountPath: /specs, readOnly: true}
                - {name: runs, mountPath: /runs}
          volumes:
            - name: spec
              configMap:
                name: fedftrl-spec
            - name: runs
              persistentVolumeClaim:
                claimName: fedftrl-runs
    workerGroupSpecs:
      - groupName: agents
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            securityContext: *pod-security
            containers:
              - name: ray-worker
                image: *image
                securityContext: *container-security
                resources: *resources
  # The pod that runs `ray job submit`. KubeRay's own has no security context, so a namespace that
  # enforces the restricted standard would refuse it. KubeRay adds the command and the token.
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      securityContext: *pod-security
      containers:
        - name: ray-job-submitter
          image: *image
          securityContext: *container-security
          resources:
            requests: {cpu: 500m, memory: 200Mi}
            limits: {cpu: "1", memory: 1Gi}
