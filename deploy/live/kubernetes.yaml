# One live site. For another, replace its name throughout, as deploy/README.md does.
# It needs a ConfigMap with site.toml and a Secret with key and token, both named as the site is.
# Push the image of deploy/live/Dockerfile to your registry, and name it at `image:` below.

# For its neighbours. They must find it before it is ready, since linking makes it so.
apiVersion: v1
kind: Service
metadata:
  name: site-0
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: fedftrl, app.kubernetes.io/instance: site-0}
  ports:
    - {name: gossip, port: 7400}
---
# For your application. A ticket is reported at the site that issued it, so each has its own.
apiVersion: v1
kind: Service
metadata:
  name: site-0-http
spec:
  selector: {app.kubernetes.io/name: fedftrl, app.kubernetes.io/instance: site-0}
  ports:
    - {name: http, port: 8400}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: site-0
spec:
  # Never more: a name, a key and a state belong to one process.
  replicas: 1
  serviceName: site-0
  selector:
    matchLabels: &labels {app.kubernetes.io/name: fedftrl, app.kubernetes.io/instance: site-0}
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        # Or each start would open the state's files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: site
          image: registry.example.com/fedftrl-site:latest
          command:
            - fedftrl
            - serve
            - /sites/site.toml
            - --listen=[::]:8400
            - --token-file=/run/secrets/site/token
          ports:
            - {name: gossip, containerPort: 7400}
            - {name: http, containerPort: 8400}
          # On another CPU model than the image's, the kernels are compiled before it answers.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          # No subPath, or the site would not see its neighbours change.
          volumeMounts:
            - {name: file, mountPath: /sites, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/site, readOnly: true}
            - {name: state, mountPath: /state}
      volumes:
        - name: file
          configMap:
            name: site-0
        - name: secrets
          secret:
            secretName: site-0
            # Root owns the files, and fsGroup lets the site read them. It refuses the default,
            # 0644, which every user can read.
            defaultMode: 0440
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
